// A partition's kernels and tensors, decided and not yet written.
#pragma once

#include <functional>
#include <utility>

#include "kernelgen/plan/kernel_plan.hpp"
#include "kernelgen/program/buffers.hpp"

namespace graft::kernelgen {

class Tasks;

class Plan {
 public:
  Plan(const Machine& machine, bool may_approximate)
      : buffers(machine), machine_(machine), may_approximate_(may_approximate) {}

  const Machine& machine() const { return machine_; }
  // Whether Winograd's algorithm and approximate functions are allowed.
  bool may_approximate() const { return may_approximate_; }

  const std::vector<KernelPlan>& kernels() const { return kernels_; }
  void add(Schedule schedule) { kernels_.push_back({std::move(schedule), sources, is_run_}); }

  // 1 or 0: whether the kernels that are added next run.
  const Size& is_run() const { return is_run_; }
  // The kernels that `body` adds run only where the condition, which is 1 or 0, holds.
  void when(const Size& condition, const std::function<void()>& body) {
    if (condition == 0) return;
    const Size outside = std::exchange(is_run_, smaller(is_run_, condition));
    body();
    is_run_ = outside;
  }

  Buffers buffers;
  std::string sources;     // Of the kernels that are added next.
  Tasks* tasks = nullptr;  // While planning, unless all knobs are the cost model's.

 private:
  Machine machine_;
  bool may_approximate_;
  Size is_run_ = 1;
  std::vector<KernelPlan> kernels_;
};

// For people: one line for each kernel, with its knobs.
std::string print_plan(const Plan& plan);

}  // namespace graft::kernelgen
