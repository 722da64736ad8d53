#include "cpu/export/driver.hpp"

#include "cpu/export/processor_check.hpp"
#include "cpu/export/template.hpp"
#include "graft/cxx/text.hpp"

namespace graft::cpu {
namespace {

// Threads start and end with each run, unless its caller keeps them. The caller's thread follows
// the script, and deals each kernel's tasks out. It waits for no thread, only for tasks that are
// taken: one that starts late, or not at all, has its share taken over.
constexpr std::string_view kTeam = R"llvm(
; 0: the number of kernels dealt out, or -1 at the end. 1: the helpers that are asleep. 2: the tasks
; of this kernel that are done. 4: the kernel. 5: its arguments. 6 to 9: see driver.hpp.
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

// The cases are script.hpp's actions, in order.
constexpr std::string_view kFollower = R"llvm(
define internal i32 @follow(ptr %steps, ptr %constants, ptr %frame, ptr %team, i1 %saturates) nounwind {
entry:
  br label %next
next:
  %at = phi ptr [%steps, %entry], [%after, %assign], [%after, %store], [%after, %copy], [%goal, %jump], [%after, %launch]
  %after = getelementptr [4 x i32], ptr %at, i64 1
  %step = load [4 x i32], ptr %at
  %action = extractvalue [4 x i32] %step, 0
${find_operands}  %a = load i64, ptr %a.at
  %b = load i64, ptr %b.at
  %a.pointer = inttoptr i64 %a to ptr
  %address = getelementptr i8, ptr %a.pointer, i64 %b
  %is_less = icmp slt i64 %a, %b
  %is_add = icmp eq i32 %action, 0
  br i1 %is_add, label %add, label %choose
choose:
  switch i32 %action, label %leave [
    i32 1, label %subtract  i32 2, label %multiply  i32 3, label %divide  i32 4, label %min
    i32 5, label %max  i32 6, label %less  i32 7, label %equal  i32 8, label %load
    i32 9, label %load_byte  i32 10, label %locate  i32 11, label %store  i32 12, label %copy
    i32 13, label %jump  i32 14, label %launch]
add:
  %sum = call {i64, i1} @llvm.sadd.with.overflow.i64(i64 %a, i64 %b)
  br label %check
subtract:
  %difference = call {i64, i1} @llvm.ssub.with.overflow.i64(i64 %a, i64 %b)
  br label %check
multiply:
  %product = call {i64, i1} @llvm.smul.with.overflow.i64(i64 %a, i64 %b)
  %signs = xor i64 %a, %b
  br label %check
check:
  %checked = phi {i64, i1} [%sum, %add], [%difference, %subtract], [%product, %multiply]
  %sign = phi i64 [%a, %add], [%a, %subtract], [%signs, %multiply]
  %wrapped = extractvalue {i64, i1} %checked, 0
  %overflows = extractvalue {i64, i1} %checked, 1
  br i1 %overflows, label %overflow, label %assign
overflow:
  %is_negative = icmp slt i64 %sign, 0
  %extreme = select i1 %is_negative, i64 -9223372036854775807, i64 9223372036854775807
  br i1 %saturates, label %assign, label %too_large
divide:
  %divisor = call i64 @llvm.smax.i64(i64 %b, i64 1)
  %truncated = sdiv i64 %a, %divisor
  %remainder = srem i64 %a, %divisor
  %borrow = ashr i64 %remainder, 63
  %quotient = add i64 %truncated, %borrow
  br label %assign
min:
  %lesser = select i1 %is_less, i64 %a, i64 %b
  br label %assign
max:
  %greater = select i1 %is_less, i64 %b, i64 %a
  br label %assign
less:
  %below = zext i1 %is_less to i64
  br label %assign
equal:
  %is_equal = icmp eq i64 %a, %b
  %same = zext i1 %is_equal to i64
  br label %assign
load:
  %word = load i64, ptr %address
  br label %assign
load_byte:
  %byte = load i8, ptr %address
  %widened = zext i8 %byte to i64
  br label %assign
locate:
  %location = ptrtoint ptr %a.at to i64
  br label %assign
assign:
  %result = phi i64 [%wrapped, %check], [%extreme, %overflow], [%quotient, %divide], [%lesser, %min], [%greater, %max], [%below, %less], [%same, %equal], [%word, %load], [%widened, %load_byte], [%location, %locate]
  store i64 %result, ptr %c.at
  br label %next
store:
  %stored = load i64, ptr %c.at
  store i64 %stored, ptr %address
  br label %next
copy:
  %destination = load ptr, ptr %c.at
  call void @llvm.memcpy.p0.p0.i64(ptr %destination, ptr %a.pointer, i64 %b, i1 false)
  br label %next
jump:
  %label = getelementptr [4 x i32], ptr %steps, i32 %c.operand
  %is_zero = icmp eq i64 %a, 0
  %goal = select i1 %is_zero, ptr %label, ptr %after
  br label %next
launch:
  %has_failed = call i1 @launch(ptr %team, ptr %a.pointer, ptr %c.at, i64 %b)
  br i1 %has_failed, label %bad_index, label %next
leave:
  %outcome = trunc i64 %a to i32
  ret i32 %outcome
bad_index:
  ret i32 ${bad_index}
too_large:
  ret i32 ${bad_size}
}
)llvm";

// NAME_start and NAME_stop, which spare a run what an artifact's is spared: starting threads, and
// reading its weights through small pages.
constexpr std::string_view kKeeping = R"llvm(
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

constexpr std::string_view kFindOperand =
    R"llvm(  %${x}.operand = extractvalue [4 x i32] %step, ${field}
  %${x}.is_constant = icmp slt i32 %${x}.operand, 0
  %${x}.complement = xor i32 %${x}.operand, -1
  %${x}.index = select i1 %${x}.is_constant, i32 %${x}.complement, i32 %${x}.operand
  %${x}.table = select i1 %${x}.is_constant, ptr %constants, ptr %frame
  %${x}.at = getelementptr i64, ptr %${x}.table, i32 %${x}.index
)llvm";

constexpr std::string_view kEntry = R"llvm(
${script}
define i32 @${name}_${entry}(${parameters}) nounwind uwtable "probe-stack"="inline-asm" {
  %own = alloca %Team, align 128
  %frame = alloca [${slots} x i64], align 64
  store %Team zeroinitializer, ptr %own
  %team = ${team}
  store ptr %team, ptr %frame
  %processor = call i64 @choose_processor()
  %processor.at = getelementptr i64, ptr %frame, i64 1
  store i64 %processor, ptr %processor.at
${stores}  %outcome = call i32 @follow(ptr @${entry}.steps, ptr @${entry}.constants, ptr %frame, ptr %team, i1 ${saturates})
  call void @join_helpers(ptr %own)
  ret i32 %outcome
}
)llvm";

std::string print_entry(const LibraryModel& model, const Entry& entry) {
  Names parameters;
  std::string stores;
  for (const std::string_view type : entry.types) {
    const std::string name = concat("%parameter", parameters.size());
    const std::string_view conversion = type == "ptr"   ? "ptrtoint"
                                        : type == "i32" ? "sext"
                                                        : "bitcast";
    stores += concat("  ", name, ".word = ", conversion, ' ', type, ' ', name, " to i64\n  ", name,
                     ".at = getelementptr i64, ptr %frame, i64 ",
                     Entry::kHiddenParameters + parameters.size(), "\n  store i64 ", name,
                     ".word, ptr ", name, ".at\n");
    parameters.push_back(concat(type, ' ', name));
  }
  return fill_in(kEntry, {{"script", entry.script.print(entry.name)},
                          {"name", model.name},
                          {"team", !model.is_fixed && entry.name == "run"
                                       ? "call ptr @team_for(ptr %parameter0, ptr %own)"
                                       : "getelementptr i8, ptr %own, i64 0"},
                          {"entry", entry.name},
                          {"parameters", join(parameters)},
                          {"slots", concat(entry.script.frame_slots())},
                          {"stores", stores},
                          {"saturates", entry.script.saturates() ? "true" : "false"}});
}

}  // namespace

std::string print_driver(const LibraryModel& model, const Interface& interface,
                         const LibraryData& data, const std::string& triple) {
  const bool is_x86 = triple.starts_with("x86");
  std::string find_operands;
  for (int field = 1; const char* operand : {"c", "a", "b"})
    find_operands += fill_in(kFindOperand, {{"x", operand}, {"field", concat(field++)}});
  const std::map<std::string, std::string_view> stored = data.by_symbol();
  std::string move_weights;
  for (const auto& [symbol, bytes] : stored)
    move_weights +=
        concat("  call void @move_to_huge_pages(ptr @", symbol, ", i64 ", bytes.size(), ")\n");
  const Blanks blanks{{"name", model.name},
                      {"move_weights", move_weights},
                      {"kept", concat(CallLayout::kKept)},
                      {"futex", is_x86 ? "202" : "98"},
                      {"bad_workspace", concat(int{kBadWorkspace})},
                      {"no_room", concat(int{kNoRoom})},
                      {"find_operands", find_operands},
                      {"relax", is_x86 ? "@llvm.x86.sse2.pause()" : "@llvm.aarch64.isb(i32 15)"},
                      {"member_bytes", concat(kMemberBytes)},
                      {"bad_index", concat(int{kIndexOutOfRange})},
                      {"bad_size", concat(int{kBadSize})}};
  std::string text = concat("target triple = \"", triple, "\"\n", fill_in(kTeam, blanks),
                            fill_in(kFollower, blanks), print_processor_check(model, is_x86));
  if (!model.is_fixed) text += fill_in(kKeeping, blanks);
  for (const Entry& entry : interface.entries) {
    text += print_entry(model, entry);
    for (const std::string& symbol : entry.script.symbols()) {
      if (!stored.contains(symbol))
        text += concat("declare hidden i32 @", symbol, "(ptr, i64, ptr)\n");
    }
  }
  for (const auto& [symbol, bytes] : stored)
    text += concat('@', symbol, " = external hidden constant i8\n");
  return text;
}

}  // namespace graft::cpu
