// The threads of an exported library, as LLVM IR with blanks that driver.cpp fills in.
#pragma once

#include <cstdint>
#include <string_view>

namespace graft::cpu {

// The words of the team that a script sets, by their offsets.
inline constexpr int64_t kTeamScratch = 272;
inline constexpr int64_t kTeamScratchBytes = 280;  // For each thread.
inline constexpr int64_t kTeamMembers = 288;
inline constexpr int64_t kTeamSize = 296;

// Threads start and end with each run, unless its caller keeps them. The caller's thread follows
// the script, and deals each kernel's tasks out. It waits for no thread, only for tasks that are
// taken: one that starts late, or not at all, has its share taken over.
inline constexpr std::string_view kTeam = R"llvm(
; 0: the number of kernels dealt out, or -1 at the end. 1: the helpers that are asleep. 2: the tasks
; of this kernel that are done. 4: the kernel. 5: its arguments. 6 to 9: see above.
; 10: whether a task has failed.
%Team = type {i64, [15 x i64], i64, [15 x i64], ptr, ptr, ptr, i64, ptr, i64, i64}
; The first of its tasks that is left and their end, in the halves of a word; the team; its index;
; its pthread_t, and pthread_create's result.
%Member = type {i64, ptr, i64, i64, i32}

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)
declare i32 @sched_yield()
declare i64 @syscall(i64, ...)

define internal ptr @member(ptr %team, i64 %index) nounwind {
  %members.at = getelementptr %Team, ptr %team, i64 0, i32 8
  %members = load ptr, ptr %members.at
  %member = getelementptr [${member_bytes} x i8], ptr %members, i64 %index
  ret ptr %member
}

define internal i64 @size(ptr %team) nounwind {
  %size.at = getelementptr %Team, ptr %team, i64 0, i32 9
  %size = load i64, ptr %size.at
  ret i64 %size
}

define internal void @wait(i64 %turn) nounwind {
entry:
  %is_patient = icmp ult i64 %turn, 2000
  br i1 %is_patient, label %spin, label %yield
spin:
  call void ${relax}
  ret void
yield:
  call i32 @sched_yield()
  ret void
}

; A private futex on the low half of the team's first word.
define internal void @sleep(ptr %team, i64 %seen) nounwind {
  %sleepers = getelementptr %Team, ptr %team, i64 0, i32 1
  %before = atomicrmw add ptr %sleepers, i64 1 seq_cst
  call i64 (i64, ...) @syscall(i64 ${futex}, ptr %team, i64 128, i64 %seen, ptr null)
  %after = atomicrmw sub ptr %sleepers, i64 1 seq_cst
  ret void
}

define internal void @wake_sleepers(ptr %team) nounwind {
entry:
  %sleepers = getelementptr %Team, ptr %team, i64 0, i32 1
  %count = load atomic i64, ptr %sleepers seq_cst, align 8
  %has_any = icmp ne i64 %count, 0
  br i1 %has_any, label %wake, label %leave
wake:
  call i64 (i64, ...) @syscall(i64 ${futex}, ptr %team, i64 129, i64 2147483647)
  br label %leave
leave:
  ret void
}

define internal void @run_task(ptr %team, i64 %index, i64 %task) nounwind {
entry:
  %work.at = getelementptr %Team, ptr %team, i64 0, i32 4
  %work = load {ptr, ptr, ptr, i64}, ptr %work.at
  %kernel = extractvalue {ptr, ptr, ptr, i64} %work, 0
  %arguments = extractvalue {ptr, ptr, ptr, i64} %work, 1
  %all_scratch = extractvalue {ptr, ptr, ptr, i64} %work, 2
  %scratch_bytes = extractvalue {ptr, ptr, ptr, i64} %work, 3
  %offset = mul i64 %scratch_bytes, %index
  %scratch = getelementptr i8, ptr %all_scratch, i64 %offset
  %code = call i32 %kernel(ptr %arguments, i64 %task, ptr %scratch)
  %has_failed = icmp ne i32 %code, 0
  br i1 %has_failed, label %fail, label %leave
fail:
  %failed = getelementptr %Team, ptr %team, i64 0, i32 10
  store atomic i64 1, ptr %failed monotonic, align 8
  br label %leave
leave:
  ret void
}

; Runs what is left of the share of the thread `turn` places on. The owner works from the front and
; others from the back. The kernel is read only once a task is taken, and cannot change until that
; is counted as done.
define internal void @run_share(ptr %team, i64 %index, i64 %turn, i64 %size) nounwind {
entry:
  %unwrapped = add i64 %index, %turn
  %owner = urem i64 %unwrapped, %size
  %is_own = icmp eq i64 %turn, 0
  %change = select i1 %is_own, i64 1, i64 -4294967296
  %share = call ptr @member(ptr %team, i64 %owner)
  br label %look
look:
  %ran = phi i64 [0, %entry], [%ran, %take], [%ran.next, %run]
  %left = load atomic i64, ptr %share monotonic, align 8
  %front = and i64 %left, 4294967295
  %end = lshr i64 %left, 32
  %has_task = icmp ult i64 %front, %end
  br i1 %has_task, label %take, label %finish
take:
  %rest = add i64 %left, %change
  %exchange = cmpxchg ptr %share, i64 %left, i64 %rest acquire monotonic
  %is_taken = extractvalue {i64, i1} %exchange, 1
  br i1 %is_taken, label %run, label %look
run:
  %back = sub i64 %end, 1
  %task = select i1 %is_own, i64 %front, i64 %back
  call void @run_task(ptr %team, i64 %index, i64 %task)
  %ran.next = add i64 %ran, 1
  br label %look
finish:
  %has_run = icmp ne i64 %ran, 0
  br i1 %has_run, label %count, label %leave
count:
  %done = getelementptr %Team, ptr %team, i64 0, i32 2
  %ignored = atomicrmw add ptr %done, i64 %ran release
  br label %leave
leave:
  ret void
}

; In a large team, asking everyone for work would cost more than it gains.
define internal ptr @help(ptr %member) nounwind {
entry:
  %team.at = getelementptr %Member, ptr %member, i64 0, i32 1
  %team = load ptr, ptr %team.at
  %index.at = getelementptr %Member, ptr %member, i64 0, i32 2
  %index = load i64, ptr %index.at
  %size = call i64 @size(ptr %team)
  %shares = call i64 @llvm.smin.i64(i64 %size, i64 4)
  br label %look
look:
  %seen = phi i64 [0, %entry], [%seen, %linger], [%seen, %rest], [%round, %work]
  %waits = phi i64 [0, %entry], [%waits.next, %linger], [0, %rest], [0, %work]
  %round = load atomic i64, ptr %team acquire, align 8
  %is_old = icmp eq i64 %round, %seen
  br i1 %is_old, label %idle, label %wake
idle:
  %is_tired = icmp ugt i64 %waits, 6000
  br i1 %is_tired, label %rest, label %linger
rest:
  call void @sleep(ptr %team, i64 %seen)
  br label %look
linger:
  call void @wait(i64 %waits)
  %waits.next = add i64 %waits, 1
  br label %look
wake:
  %is_over = icmp slt i64 %round, 0
  br i1 %is_over, label %leave, label %work
work:
  %turn = phi i64 [0, %wake], [%turn.next, %work]
  call void @run_share(ptr %team, i64 %index, i64 %turn, i64 %size)
  %turn.next = add i64 %turn, 1
  %has_next = icmp slt i64 %turn.next, %shares
  br i1 %has_next, label %work, label %look
leave:
  ret ptr null
}

define internal void @start_helpers(ptr %team, i64 %size) nounwind {
entry:
  br label %start
start:
  %index = phi i64 [1, %entry], [%index.next, %start]
  %member = call ptr @member(ptr %team, i64 %index)
  %team.at = getelementptr %Member, ptr %member, i64 0, i32 1
  store ptr %team, ptr %team.at
  %index.at = getelementptr %Member, ptr %member, i64 0, i32 2
  store i64 %index, ptr %index.at
  %thread.at = getelementptr %Member, ptr %member, i64 0, i32 3
  %error = call i32 @pthread_create(ptr %thread.at, ptr null, ptr @help, ptr %member)
  %error.at = getelementptr %Member, ptr %member, i64 0, i32 4
  store i32 %error, ptr %error.at
  %index.next = add i64 %index, 1
  %has_next = icmp slt i64 %index.next, %size
  br i1 %has_next, label %start, label %leave
leave:
  ret void
}

define internal void @join_helpers(ptr %team) nounwind {
entry:
  %rounds = atomicrmw xchg ptr %team, i64 -1 seq_cst
  call void @wake_sleepers(ptr %team)
  %size = call i64 @size(ptr %team)
  %has_started = icmp ne i64 %rounds, 0
  br i1 %has_started, label %test, label %leave
test:
  %index = phi i64 [1, %entry], [%index.next, %ask], [%index.next, %join]
  %is_left = icmp slt i64 %index, %size
  br i1 %is_left, label %ask, label %leave
ask:
  %index.next = add i64 %index, 1
  %member = call ptr @member(ptr %team, i64 %index)
  %error.at = getelementptr %Member, ptr %member, i64 0, i32 4
  %error = load i32, ptr %error.at
  %is_running = icmp eq i32 %error, 0
  br i1 %is_running, label %join, label %test
join:
  %thread.at = getelementptr %Member, ptr %member, i64 0, i32 3
  %thread = load i64, ptr %thread.at
  call i32 @pthread_join(i64 %thread, ptr null)
  br label %test
leave:
  ret void
}

; Returns whether a task has failed.
define internal i1 @launch(ptr %team, ptr %kernel, ptr %arguments, i64 %tasks) nounwind {
entry:
  %kernel.at = getelementptr %Team, ptr %team, i64 0, i32 4
  store ptr %kernel, ptr %kernel.at
  %arguments.at = getelementptr %Team, ptr %team, i64 0, i32 5
  store ptr %arguments, ptr %arguments.at
  %done = getelementptr %Team, ptr %team, i64 0, i32 2
  %size = call i64 @size(ptr %team)
  %has_helpers = icmp sgt i64 %size, 1
  %beyond_two = sub i64 %tasks, 2
  %fits_share = icmp ult i64 %beyond_two, 4294967294
  %is_shared = and i1 %has_helpers, %fits_share
  br i1 %is_shared, label %share, label %alone.test
alone.test:
  %task = phi i64 [0, %entry], [%task.next, %alone]
  %is_left = icmp slt i64 %task, %tasks
  br i1 %is_left, label %alone, label %leave
alone:
  call void @run_task(ptr %team, i64 0, i64 %task)
  %task.next = add i64 %task, 1
  br label %alone.test
share:
  store atomic i64 0, ptr %done monotonic, align 8
  br label %deal
deal:
  %owner = phi i64 [0, %share], [%owner.next, %deal]
  %start = phi i64 [0, %share], [%end, %deal]
  %owner.next = add i64 %owner, 1
  %product = mul i64 %tasks, %owner.next
  %end = udiv i64 %product, %size
  %high_half = shl i64 %end, 32
  %left = or i64 %high_half, %start
  %member = call ptr @member(ptr %team, i64 %owner)
  store atomic i64 %left, ptr %member release, align 8
  %has_next = icmp slt i64 %owner.next, %size
  br i1 %has_next, label %deal, label %announce
announce:
  %round = atomicrmw add ptr %team, i64 1 seq_cst
  call void @wake_sleepers(ptr %team)
  %is_first = icmp eq i64 %round, 0
  br i1 %is_first, label %begin, label %look
begin:
  call void @start_helpers(ptr %team, i64 %size)
  br label %look
look:
  %turn = phi i64 [0, %announce], [0, %begin], [%turn.next, %work], [%turn.next, %idle]
  %turn.next = add i64 %turn, 1
  %so_far = load atomic i64, ptr %done acquire, align 8
  %is_done = icmp eq i64 %so_far, %tasks
  br i1 %is_done, label %leave, label %choose
choose:
  %has_share = icmp slt i64 %turn, %size
  br i1 %has_share, label %work, label %idle
work:
  call void @run_share(ptr %team, i64 0, i64 %turn, i64 %size)
  br label %look
idle:
  call void @wait(i64 %turn)
  br label %look
leave:
  %failed.at = getelementptr %Team, ptr %team, i64 0, i32 10
  %failed = load atomic i64, ptr %failed.at monotonic, align 8
  %has_failed = icmp ne i64 %failed, 0
  ret i1 %has_failed
}
)llvm";

// NAME_start and NAME_stop, which spare a run what an artifact's is spared: starting threads, and
// reading its weights through small pages.
inline constexpr std::string_view kKeeping = R"llvm(
declare ptr @aligned_alloc(i64, i64)
declare void @free(ptr)
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare ptr @mremap(ptr, i64, i64, i32, ...)
declare i32 @madvise(ptr, i64, i32)
declare i32 @mprotect(ptr, i64, i32)
declare i32 @munmap(ptr, i64)

@has_moved_weights = internal global i64 0

; Puts a copy in the place of the whole huge pages among the bytes. That is one step for other
; threads, and the copy goes when the library does. If it fails, the bytes stay as they are.
define internal void @move_to_huge_pages(ptr %bytes, i64 %size) nounwind {
entry:
  %address = ptrtoint ptr %bytes to i64
  %raised = add i64 %address, 2097151
  %start = and i64 %raised, -2097152
  %last = add i64 %address, %size
  %end = and i64 %last, -2097152
  %has_any = icmp ult i64 %start, %end
  br i1 %has_any, label %map, label %leave
map:
  %length = sub i64 %end, %start
  %roomy = add i64 %length, 2097152
  %mapping = call ptr @mmap(ptr null, i64 %roomy, i32 3, i32 34, i32 -1, i64 0)
  %mapped = ptrtoint ptr %mapping to i64
  %has_failed = icmp eq i64 %mapped, -1
  br i1 %has_failed, label %leave, label %advise
advise:
  %negated = sub i64 0, %mapped
  %head = and i64 %negated, 2097151
  %copy = getelementptr i8, ptr %mapping, i64 %head
  %tail = getelementptr i8, ptr %copy, i64 %length
  %tail_length = sub i64 2097152, %head
  call i32 @munmap(ptr %mapping, i64 %head)
  call i32 @munmap(ptr %tail, i64 %tail_length)
  %advice = call i32 @madvise(ptr %copy, i64 %length, i32 14)
  %has_huge_pages = icmp eq i32 %advice, 0
  br i1 %has_huge_pages, label %move, label %give_up
move:
  %original = inttoptr i64 %start to ptr
  call void @llvm.memcpy.p0.p0.i64(ptr %copy, ptr %original, i64 %length, i1 false)
  call i32 @mprotect(ptr %copy, i64 %length, i32 1)
  %moved = call ptr (ptr, i64, i64, i32, ...) @mremap(ptr %copy, i64 %length, i64 %length, i32 3, ptr %original)
  %is_moved = icmp eq ptr %moved, %original
  br i1 %is_moved, label %leave, label %give_up
give_up:
  call i32 @munmap(ptr %copy, i64 %length)
  br label %leave
leave:
  ret void
}

define internal ptr @team_for(ptr %call, ptr %own) nounwind {
entry:
  %kept.at = getelementptr i8, ptr %call, i64 ${kept}
  %kept = load ptr, ptr %kept.at
  %is_started = icmp ne ptr %kept, null
  br i1 %is_started, label %compare, label %alone
compare:
  %threads = load i64, ptr %call
  %size = call i64 @size(ptr %kept)
  %fits = icmp eq i64 %size, %threads
  br i1 %fits, label %reuse, label %alone
reuse:
  %failed = getelementptr %Team, ptr %kept, i64 0, i32 10
  store atomic i64 0, ptr %failed monotonic, align 8
  ret ptr %kept
alone:
  ret ptr %own
}

define void @${name}_stop(ptr %call) nounwind uwtable {
entry:
  %kept.at = getelementptr i8, ptr %call, i64 ${kept}
  %kept = load ptr, ptr %kept.at
  %is_started = icmp ne ptr %kept, null
  br i1 %is_started, label %stop, label %leave
stop:
  call void @join_helpers(ptr %kept)
  call void @free(ptr %kept)
  store ptr null, ptr %kept.at
  br label %leave
leave:
  ret void
}

define i32 @${name}_start(ptr %call) nounwind uwtable {
entry:
  call void @${name}_stop(ptr %call)
  %threads = load i64, ptr %call
  %helpers = sub i64 %threads, 1
  %is_valid = icmp ult i64 %helpers, 2147483647
  br i1 %is_valid, label %ask, label %refuse
refuse:
  ret i32 ${bad_workspace}
ask:
  %earlier = atomicrmw xchg ptr @has_moved_weights, i64 1 monotonic
  %is_first = icmp eq i64 %earlier, 0
  br i1 %is_first, label %move, label %choose
move:
${move_weights}  br label %choose
choose:
  %has_helpers = icmp ne i64 %helpers, 0
  br i1 %has_helpers, label %allocate, label %done
allocate:
  %member_bytes = mul i64 %threads, ${member_bytes}
  %bytes = add i64 %member_bytes, 384
  %team = call ptr @aligned_alloc(i64 128, i64 %bytes)
  %has_memory = icmp ne ptr %team, null
  br i1 %has_memory, label %start, label %lack
lack:
  ret i32 ${no_room}
start:
  call void @llvm.memset.p0.i64(ptr %team, i8 0, i64 %bytes, i1 false)
  store i64 1, ptr %team
  %members = getelementptr i8, ptr %team, i64 384
  %members.at = getelementptr %Team, ptr %team, i64 0, i32 8
  store ptr %members, ptr %members.at
  %size.at = getelementptr %Team, ptr %team, i64 0, i32 9
  store i64 %threads, ptr %size.at
  call void @start_helpers(ptr %team, i64 %threads)
  %kept.at = getelementptr i8, ptr %call, i64 ${kept}
  store ptr %team, ptr %kept.at
  br label %done
done:
  ret i32 0
}
)llvm";

}  // namespace graft::cpu
