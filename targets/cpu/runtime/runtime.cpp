// The cpu runtime: launches a partition's kernels in one parallel region. It needs no LLVM.
#include "graft/runtime.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <optional>

#include "cpu/plan.hpp"
#include "cpu/runtime/host_processor.hpp"
#include "cpu/runtime/memory.hpp"
#include "cpu/runtime/task_shares.hpp"
#include "launch/size_values.hpp"

namespace graft::cpu {
namespace {

constexpr size_t kNever = SIZE_MAX;
constexpr size_t kPage = 4096;

size_t whole_pages(int64_t bytes) {
  return (static_cast<size_t>(bytes) + kPage - 1) / kPage * kPage;
}

uint64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Plan read_plan(const Payload& payload, const Context& context) {
  std::vector<Plan> plans = decode_plans(payload);
  Plan& plan = plans[choose_plan(plans)];
  if (plans.size() > 1) context.log(GRAFT_LOG_INFO, "running the code for ", plan.processor);
  return std::move(plan);
}

class Partition {
 public:
  struct Work {
    size_t step;
    int64_t tasks;
  };

  struct State {
    TaskShares shares;
    launch::SizeValues sizes;
    std::optional<Pages> memory;  // The arena, then each thread's scratch space. It only grows.
    size_t capacity = 0;
    std::vector<std::byte*> arguments;   // Of all steps.
    std::vector<Work> sized;             // The steps that have tasks at these sizes.
    std::vector<Work> work;              // Those of them that this run needs.
    std::vector<uint64_t> finish_times;  // For each thread, of each of those.
  };

  Partition(const Payload& payload, const Context& context)
      : plan_(read_plan(payload, context)),
        code_(Code::shared(payload.section("code"))),
        weights_(payload.section("weights").data()),
        threads_(payload.thread_count()) {
    size_t slot = 0;
    for (const Step& step : plan_.steps) {
      calls_.push_back({reinterpret_cast<KernelFunction>(
                            code_->find(plan_.symbol_prefix + kernel_symbol(step.kernel))),
                        slot});
      for (const Address& address : step.arguments) {
        if (address.is_callers()) bound_each_run_.emplace_back(slot, address);
        ++slot;
      }
      slot += step.sizes.size();
    }
  }

  State create_state(const Context& /*context*/) const { return {TaskShares(threads_)}; }

  void run(State& state, const Run& run, const Context& context) const {
    state.sizes.update(plan_.formulas, run.symbols(), [&] { lay_out(state); });
    for (const auto& [slot, address] : bound_each_run_) {
      const auto tensors = address.space == Address::Space::input ? run.inputs() : run.outputs();
      state.arguments[slot] = host_address(tensors[address.index]) + state.sizes(address.offset);
    }
    state.work.clear();
    std::ranges::copy_if(state.sized, std::back_inserter(state.work), [&](const Work& work) {
      return !plan_.steps[work.step].is_needless(run.inputs(), run.outputs());
    });
    state.shares.reset();
    if (run.is_profiled()) state.finish_times.assign(threads_ * state.work.size(), 0);
    const uint64_t start = run.is_profiled() ? now_ns() : 0;
    Progress progress{run.is_profiled()};
    if (std::ranges::any_of(state.work, [](const Work& work) { return work.tasks > 1; })) {
      run.threads().run_region(
          [&](const Team& team) { run_steps(state, team, progress, context); });
    } else {
      const graft_team alone{sizeof alone, 0, 1, [](const graft_team*) {}};
      run_steps(state, Team(&alone), progress, context);
    }

    if (progress.cancelled_after != kNever) throw Error(GRAFT_CANCELLED, "cancelled");
    if (progress.failed_step != kNever)
      throw plan_.steps[progress.failed_step].index_out_of_range();
    if (run.is_profiled()) report(state, run, start, progress.team_size);
  }

  bool may_tie(int64_t input, int64_t output) const { return plan_.may_tie(input, output); }

  static double measure_peak(const Threads& threads) { return measure_peak_gflops(threads); }

 private:
  struct Call {
    KernelFunction function;
    size_t first_argument;
  };

  struct Progress {
    bool is_timed;
    size_t team_size = 1;
    std::atomic<size_t> failed_step = kNever;
    // A step's number rather than a flag, so that all threads stop at the same barrier.
    std::atomic<size_t> cancelled_after = kNever;
  };

  size_t scratch_offset(const State& state, size_t thread) const {
    return whole_pages(state.sizes(plan_.arena_bytes)) +
           thread * whole_pages(state.sizes(plan_.scratch_bytes));
  }

  // For a first run, or one with other shapes than the last.
  void lay_out(State& state) const {
    if (const size_t needed = scratch_offset(state, threads_);
        !state.memory || needed > state.capacity) {
      // With room to spare, since a decoder's shapes grow at each step.
      state.capacity = state.memory ? whole_pages(needed + needed / 4) : needed;
      state.memory.reset();
      state.memory.emplace(state.capacity);
    }
    state.arguments.clear();
    state.sized.clear();
    state.work.reserve(plan_.steps.size());
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      const Step& step = plan_.steps[i];
      for (const Address& address : step.arguments) {
        // Kernels never write their weights; they only share one type of argument.
        std::byte* base = address.space == Address::Space::weights
                              ? const_cast<std::byte*>(weights_)
                              : state.memory->data();
        state.arguments.push_back(base + state.sizes(address.offset));
      }
      for (const int64_t size : step.sizes)
        state.arguments.push_back(std::bit_cast<std::byte*>(state.sizes(size)));
      if (const int64_t tasks = state.sizes(step.tasks); tasks > 0)
        state.sized.push_back({i, tasks});
    }
  }

  void run_steps(State& state, const Team& team, Progress& progress, const Context& context) const {
    std::byte* scratch = state.memory->data() + scratch_offset(state, team.index());
    const bool leads = team.index() == 0;
    if (leads) progress.team_size = team.count();
    size_t round = 0;
    for (size_t i = 0; i < state.work.size(); ++i) {
      const size_t step = state.work[i].step;
      const int64_t tasks = state.work[i].tasks;
      const Call& call = calls_[step];
      const auto run_task = [&](int64_t task) {
        if (call.function(state.arguments.data() + call.first_argument, task, scratch) == 0) return;
        size_t none = kNever;
        progress.failed_step.compare_exchange_strong(none, step);
      };

      if (tasks > 1 && team.count() > 1) {
        state.shares.run(team, round++, tasks, run_task);
      } else if (leads) {
        for (int64_t task = 0; task < tasks; ++task) run_task(task);
      }
      if (progress.is_timed && (leads || tasks > 1))
        state.finish_times[team.index() * state.work.size() + i] = now_ns();
      // Steps of one task all run on the leader, and need nothing between them.
      if (tasks == 1 && i + 1 < state.work.size() && state.work[i + 1].tasks == 1) continue;
      if (leads && context.is_cancelled()) progress.cancelled_after = step;
      team.barrier();
      if (progress.cancelled_after <= step) return;
    }
  }

  // A step lasts from when the last thread finished the one before until the last finished it.
  void report(const State& state, const Run& run, uint64_t start, size_t team_size) const {
    for (size_t i = 0; i < state.work.size(); ++i) {
      const Step& step = plan_.steps[state.work[i].step];
      uint64_t end = start;
      uint64_t busy = 0;
      for (size_t thread = 0; thread < team_size; ++thread) {
        const uint64_t own_end =
            std::max(start, state.finish_times[thread * state.work.size() + i]);
        end = std::max(end, own_end);
        busy += own_end - start;
      }
      run.record_kernel({.name = borrow(step.name),
                         .sources = borrow(step.sources),
                         .start_ns = start,
                         .duration_ns = end - start,
                         .flops = static_cast<uint64_t>(state.sizes(step.flops)),
                         .bytes = static_cast<uint64_t>(state.sizes(step.bytes)),
                         .peak_multiple = static_cast<uint64_t>(step.peak_multiple),
                         .idle_ns = end - start - (busy / team_size)});
      start = end;
    }
  }

  Plan plan_;
  std::shared_ptr<const Code> code_;
  const std::byte* weights_;
  size_t threads_;
  std::vector<Call> calls_;
  std::vector<std::pair<size_t, Address>> bound_each_run_;  // By their slot in the arguments.
};

}  // namespace
}  // namespace graft::cpu

GRAFT_PLUGIN(R"json({
  "name": "cpu-runtime",
  "version": "0.1.0",
  "abi": [1, 1],
  "op_set": 1,
  "symbolic_extents": true,
  "description": "Runs the kernels that the cpu codegen generates",
  "provides": [{"kind": "runtime", "name": "cpu"}]
})json",
             graft::runtime<graft::cpu::Partition>("cpu"))
