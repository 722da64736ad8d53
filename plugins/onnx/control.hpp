// Branches and loops that are left to the run, with tensors and sequences passing through them.
#pragma once

#include <functional>

#include "op.hpp"

namespace graft::onnx {

using Branch = std::function<Objects()>;

// Thrown by `branch` if no `if` can give what both branches do.
struct RanksDiffer {
  std::string difference;  // "output 0 is f32[n] or f32[n, 3]"
};

// Empty if one `if` can give both.
std::string difference_between(const Object& a, const Object& b);

// The results of `first` where the condition holds, and otherwise of `second`. A branch that is
// invalid for these shapes fails only the runs that take it.
Objects branch(Op& op, Tensor condition, const Branch& first, const Branch& second);

struct Step {
  Objects states;
  Tensors rows;    // What the loop collects of this step.
  Tensor goes_on;  // False if only the count ends the loop.
};

// Takes the step's number, whether the loop goes on, and the states.
using StepLowering = std::function<Step(Tensor number, Tensor goes_on, const Objects& states)>;

// The last states, and the rows of all steps stacked.
Step repeat(Op& op, Extent count, const Objects& states, const StepLowering& lower,
            bool unrolls_if_short = true);

// The same for up to `count` steps, which go on while a condition holds.
Step repeat_while(Op& op, Tensor count, Tensor goes_on, const Objects& states,
                  const StepLowering& lower);

// Thrown by both if a loop's first step is invalid for these shapes, which only its absence cures.
struct InvalidStep : Error {
  explicit InvalidStep(const Error& cause) : Error(cause) {}
};

}  // namespace graft::onnx
