#include "cpu/export/driver.hpp"

#include "cpu/export/processor_check.hpp"

namespace graft::cpu {
namespace {

constexpr int64_t kPage = 4096;
constexpr int64_t kNoFalseSharing = 128;
constexpr int64_t kWord = 8;

// Threads start and end with each run, so the library keeps no state. No thread waits for another,
// only for a step's tasks to be done: one that starts late, or not at all, has its share taken
// over.
constexpr std::string_view kDriver = R"llvm(target triple = "${triple}"

%Step = type {ptr, i64, i64}    ; Its kernel, its tasks, and the first of its arguments.
%Address = type {i64, i64}      ; Which of the run's bases, and the offset from it.
; The head of a thread's block: the workspace, its index, the team's size, its pthread_t and
; pthread_create's result. For each step, the count of tasks taken from its share follows.
%Member = type {ptr, i64, i64, i64, i32}

@steps = internal constant [${step_count} x %Step] [${steps}]
@addresses = internal constant [${address_count} x %Address] [${addresses}]
@${weights} = external hidden constant i8
${kernels}
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)
declare i32 @sched_yield()

define internal ptr @member(ptr %base, i64 %index) nounwind {
  %blocks = getelementptr i8, ptr %base, i64 ${shared_bytes}
  %member = getelementptr [${thread_bytes} x i8], ptr %blocks, i64 %index
  ret ptr %member
}

; Rounds up, so that a lone task falls to the caller's thread.
define internal i64 @share_start(i64 %tasks, i64 %owner, i64 %count) nounwind {
  %product = mul i64 %tasks, %owner
  %spare = sub i64 %count, 1
  %raised = add i64 %product, %spare
  %start = udiv i64 %raised, %count
  ret i64 %start
}

; Runs what is left of a thread's share, and returns how many tasks that were. The owner works from
; the front and counts in the low half of the word; helpers work from the back.
define internal i64 @run_share(ptr %base, i64 %step, i64 %owner, i64 %count, i1 %is_own,
                               ptr %scratch) nounwind {
entry:
  %step.at = getelementptr %Step, ptr @steps, i64 %step
  %fields = load %Step, ptr %step.at
  %kernel = extractvalue %Step %fields, 0
  %tasks = extractvalue %Step %fields, 1
  %first_argument = extractvalue %Step %fields, 2
  %all_arguments = getelementptr i8, ptr %base, i64 ${arguments}
  %arguments = getelementptr ptr, ptr %all_arguments, i64 %first_argument
  %status = getelementptr i8, ptr %base, i64 ${status}
  %neighbor = add i64 %owner, 1
  %start = call i64 @share_start(i64 %tasks, i64 %owner, i64 %count)
  %end = call i64 @share_start(i64 %tasks, i64 %neighbor, i64 %count)
  %member = call ptr @member(ptr %base, i64 %owner)
  %counters = getelementptr i8, ptr %member, i64 ${taken}
  %taken = getelementptr i64, ptr %counters, i64 %step
  %unit = select i1 %is_own, i64 1, i64 4294967296
  br label %take
take:
  %ran = phi i64 [0, %entry], [%ran.next, %run], [%ran.next, %fail]
  %before = atomicrmw add ptr %taken, i64 %unit monotonic
  %from_front = and i64 %before, 4294967295
  %from_back = lshr i64 %before, 32
  %front = add i64 %start, %from_front
  %past_back = sub i64 %end, %from_back
  %is_left = icmp slt i64 %front, %past_back
  br i1 %is_left, label %run, label %leave
run:
  %back = sub i64 %past_back, 1
  %task = select i1 %is_own, i64 %front, i64 %back
  %code = call i32 %kernel(ptr %arguments, i64 %task, ptr %scratch)
  %ran.next = add i64 %ran, 1
  %has_failed = icmp ne i32 %code, 0
  br i1 %has_failed, label %fail, label %take
fail:
  store atomic i32 1, ptr %status monotonic, align 4
  br label %take
leave:
  ret i64 %ran
}

; Returns once all the step's tasks are done, by whichever threads.
define internal void @run_step(ptr %base, i64 %step, i64 %index, i64 %count, ptr %scratch) nounwind {
entry:
  %tasks.at = getelementptr %Step, ptr @steps, i64 %step, i32 1
  %tasks = load i64, ptr %tasks.at
  %counters = getelementptr i8, ptr %base, i64 ${done}
  %done = getelementptr i64, ptr %counters, i64 %step
  %is_shared = icmp sgt i64 %tasks, 1
  %shares = select i1 %is_shared, i64 %count, i64 1
  br label %look
look:
  %turn = phi i64 [0, %entry], [%turn.next, %work], [%turn.next, %spin], [%turn.next, %yield]
  %turn.next = add i64 %turn, 1
  %so_far = load atomic i64, ptr %done acquire, align 8
  %is_done = icmp eq i64 %so_far, %tasks
  br i1 %is_done, label %leave, label %choose
choose:
  %has_share = icmp ult i64 %turn, %shares
  br i1 %has_share, label %work, label %wait
work:
  %unwrapped = add i64 %index, %turn
  %owner = urem i64 %unwrapped, %count
  %is_own = icmp eq i64 %turn, 0
  %ran = call i64 @run_share(ptr %base, i64 %step, i64 %owner, i64 %count, i1 %is_own, ptr %scratch)
  %ignored = atomicrmw add ptr %done, i64 %ran release
  br label %look
wait:
  %is_patient = icmp ult i64 %turn, 2000
  br i1 %is_patient, label %spin, label %yield
spin:
  call void ${relax}
  br label %look
yield:
  call i32 @sched_yield()
  br label %look
leave:
  ret void
}

define internal ptr @take_part(ptr %member) nounwind {
entry:
  %fields = load {ptr, i64, i64}, ptr %member
  %base = extractvalue {ptr, i64, i64} %fields, 0
  %index = extractvalue {ptr, i64, i64} %fields, 1
  %count = extractvalue {ptr, i64, i64} %fields, 2
  %scratch = getelementptr i8, ptr %member, i64 ${scratch}
  br label %test
test:
  %step = phi i64 [0, %entry], [%step.next, %body]
  %is_left = icmp ult i64 %step, ${step_count}
  br i1 %is_left, label %body, label %leave
body:
  call void @run_step(ptr %base, i64 %step, i64 %index, i64 %count, ptr %scratch)
  %step.next = add i64 %step, 1
  br label %test
leave:
  ret ptr null
}

define internal void @bind_arguments(ptr %base, ptr %bases) nounwind {
entry:
  %arguments = getelementptr i8, ptr %base, i64 ${arguments}
  br label %test
test:
  %i = phi i64 [0, %entry], [%i.next, %body]
  %is_left = icmp ult i64 %i, ${address_count}
  br i1 %is_left, label %body, label %leave
body:
  %address.at = getelementptr %Address, ptr @addresses, i64 %i
  %address = load %Address, ptr %address.at
  %which = extractvalue %Address %address, 0
  %offset = extractvalue %Address %address, 1
  %start.at = getelementptr ptr, ptr %bases, i64 %which
  %start = load ptr, ptr %start.at
  %argument = getelementptr i8, ptr %start, i64 %offset
  %argument.at = getelementptr ptr, ptr %arguments, i64 %i
  store ptr %argument, ptr %argument.at
  %i.next = add i64 %i, 1
  br label %test
leave:
  ret void
}

define internal void @run_team(ptr %base, i64 %count) nounwind {
entry:
  br label %prepare
prepare:
  %i = phi i64 [0, %entry], [%i.next, %prepare]
  %member = call ptr @member(ptr %base, i64 %i)
  call void @llvm.memset.p0.i64(ptr %member, i8 0, i64 ${scratch}, i1 false)
  store ptr %base, ptr %member
  %index.at = getelementptr %Member, ptr %member, i64 0, i32 1
  store i64 %i, ptr %index.at
  %count.at = getelementptr %Member, ptr %member, i64 0, i32 2
  store i64 %count, ptr %count.at
  %i.next = add i64 %i, 1
  %has_next = icmp ult i64 %i.next, %count
  br i1 %has_next, label %prepare, label %start.test
start.test:
  %j = phi i64 [1, %prepare], [%j.next, %start]
  %is_to_start = icmp ult i64 %j, %count
  br i1 %is_to_start, label %start, label %lead
start:
  %helper = call ptr @member(ptr %base, i64 %j)
  %thread.out = getelementptr %Member, ptr %helper, i64 0, i32 3
  %error = call i32 @pthread_create(ptr %thread.out, ptr null, ptr @take_part, ptr %helper)
  %error.out = getelementptr %Member, ptr %helper, i64 0, i32 4
  store i32 %error, ptr %error.out
  %j.next = add i64 %j, 1
  br label %start.test
lead:
  %leader = call ptr @member(ptr %base, i64 0)
  call ptr @take_part(ptr %leader)
  br label %join.test
join.test:
  %k = phi i64 [1, %lead], [%k.next, %join.ask], [%k.next, %join]
  %is_to_join = icmp ult i64 %k, %count
  br i1 %is_to_join, label %join.ask, label %leave
join.ask:
  %k.next = add i64 %k, 1
  %started = call ptr @member(ptr %base, i64 %k)
  %error.at = getelementptr %Member, ptr %started, i64 0, i32 4
  %outcome = load i32, ptr %error.at
  %has_started = icmp eq i32 %outcome, 0
  br i1 %has_started, label %join, label %join.test
join:
  %thread.at = getelementptr %Member, ptr %started, i64 0, i32 3
  %thread = load i64, ptr %thread.at
  call i32 @pthread_join(i64 %thread, ptr null)
  br label %join.test
leave:
  ret void
}

define i32 @${name}_run(${tensors}ptr %workspace, i64 %bytes, i32 %threads) nounwind uwtable {
entry:
  %bases = alloca [${base_count} x ptr]
  %count = sext i32 %threads to i64
  %block_bytes = mul i64 %count, ${thread_bytes}
  %needed = add i64 %block_bytes, ${fixed_bytes}
  %has_threads = icmp sgt i64 %count, 0
  %has_room = icmp uge i64 %bytes, %needed
  %exists = icmp ne ptr %workspace, null
  %has_workspace = and i1 %exists, %has_room
  %can_run = and i1 %has_threads, %has_workspace
  br i1 %can_run, label %check, label %refuse
check:
  %support = call i32 @${name}_is_supported()
  %is_supported = icmp ne i32 %support, 0
  br i1 %is_supported, label %run, label %lack
lack:
  ret i32 3
run:
  %address = ptrtoint ptr %workspace to i64
  %negated = sub i64 0, %address
  %padding = urem i64 %negated, ${page}
  %base = getelementptr i8, ptr %workspace, i64 %padding
${store_bases}  call void @bind_arguments(ptr %base, ptr %bases)
  %status = getelementptr i8, ptr %base, i64 ${status}
  call void @llvm.memset.p0.i64(ptr %status, i8 0, i64 ${counter_bytes}, i1 false)
  call void @run_team(ptr %base, i64 %count)
  %result = load i32, ptr %status
  ret i32 %result
refuse:
  ret i32 2
}
${is_supported}
)llvm";

int64_t round_up(int64_t bytes, int64_t unit) { return (bytes + unit - 1) / unit * unit; }

int64_t count_addresses(const Plan& plan) {
  int64_t count = 0;
  for (const Step& step : plan.steps) count += std::ssize(step.arguments) + std::ssize(step.sizes);
  return count;
}

void add_element(std::string& list, const std::string& element) {
  list += concat(list.empty() ? "\n  " : ",\n  ", element);
}

// The bases of a run are null, which sizes count from, the arena, the weights, the inputs and the
// outputs.
int64_t base_of(const Address& address, int64_t input_count) {
  switch (address.space) {
    case Address::Space::arena: return 1;
    case Address::Space::weights: return 2;
    case Address::Space::input: return 3 + address.index;
    default: return 3 + input_count + address.index;
  }
}

}  // namespace

Workspace::Workspace(const Plan& plan)
    : arguments(round_up(plan.arena_bytes, kNoFalseSharing)),
      status(round_up(arguments + count_addresses(plan) * kWord, kNoFalseSharing)),
      done(status + kWord),
      shared_bytes(round_up(done + std::ssize(plan.steps) * kWord, kPage)),
      scratch(round_up(kNoFalseSharing + std::ssize(plan.steps) * kWord, kPage)),
      thread_bytes(scratch + round_up(plan.scratch_bytes, kPage)),
      fixed_bytes(shared_bytes + kPage) {}

std::string weights_symbol(const Export& model) { return concat(model.name, "_graft_weights"); }

std::string print_driver(const Export& model, const Plan& plan, const Processor& processor) {
  const int64_t input_count = std::ssize(model.graph.inputs());
  std::map<int64_t, std::string> symbols;
  std::string steps;
  std::string addresses;
  int64_t address_count = 0;
  for (const Step& step : plan.steps) {
    symbols[step.kernel] = symbol_prefix(model) + kernel_symbol(step.kernel);
    add_element(steps, concat("%Step {ptr @", symbols[step.kernel], ", i64 ", step.tasks, ", i64 ",
                              address_count, '}'));
    const auto add_address = [&](int64_t base, int64_t offset) {
      add_element(addresses, concat("%Address {i64 ", base, ", i64 ", offset, '}'));
      ++address_count;
    };
    for (const Address& address : step.arguments)
      add_address(base_of(address, input_count), address.offset);
    for (const int64_t size : step.sizes) add_address(0, size);
  }
  std::string kernels;
  for (const auto& [number, symbol] : symbols)
    kernels += concat("declare hidden i32 @", symbol, "(ptr, i64, ptr)\n");

  std::vector<std::string> bases{"null", "%base", "@" + weights_symbol(model)};
  std::string tensors;
  for (size_t i = 0; i < input_count + model.output_names.size(); ++i)
    tensors += concat("ptr ", bases.emplace_back(concat("%tensor", i)), ", ");
  std::string store_bases;
  for (size_t i = 0; i < bases.size(); ++i) {
    store_bases += concat("  %base", i, " = getelementptr ptr, ptr %bases, i64 ", i,
                          "\n  store ptr ", bases[i], ", ptr %base", i, '\n');
  }

  const Workspace workspace(plan);
  return fill_in(kDriver, {{"triple", processor.triple},
                           {"relax", processor.is_x86() ? "@llvm.x86.sse2.pause()"
                                                        : "@llvm.aarch64.isb(i32 15)"},
                           {"name", std::string(model.name)},
                           {"is_supported", print_processor_check(model.name, processor)},
                           {"weights", weights_symbol(model)},
                           {"kernels", kernels},
                           {"steps", steps},
                           {"step_count", concat(plan.steps.size())},
                           {"addresses", addresses},
                           {"address_count", concat(address_count)},
                           {"tensors", tensors},
                           {"store_bases", store_bases},
                           {"base_count", concat(bases.size())},
                           {"page", concat(kPage)},
                           {"arguments", concat(workspace.arguments)},
                           {"status", concat(workspace.status)},
                           {"done", concat(workspace.done)},
                           {"counter_bytes", concat(workspace.shared_bytes - workspace.status)},
                           {"shared_bytes", concat(workspace.shared_bytes)},
                           {"taken", concat(kNoFalseSharing)},
                           {"scratch", concat(workspace.scratch)},
                           {"thread_bytes", concat(workspace.thread_bytes)},
                           {"fixed_bytes", concat(workspace.fixed_bytes)}});
}

std::string fill_in(std::string_view text, const std::map<std::string_view, std::string>& values) {
  std::string result;
  for (size_t start = 0; (start = text.find("${")) != std::string_view::npos;) {
    const size_t end = text.find('}', start);
    result += concat(text.substr(0, start), values.at(text.substr(start + 2, end - start - 2)));
    text.remove_prefix(end + 1);
  }
  return result.append(text);
}

}  // namespace graft::cpu
