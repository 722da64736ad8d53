// What every runtime of kernelgen's kernels reads: launches in order, and where their tensors lie.
//
// Offsets, sizes and counts are references into the plan's formulas, as graft/cxx/formulas.hpp has
// them: without open dimensions, plain numbers.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graft/cxx/error.hpp"
#include "graft/cxx/formulas.hpp"

namespace graft::launch {

struct Address {
  enum class Space : uint8_t { arena, weights, input, output };
  Space space = Space::arena;
  int64_t index = 0;   // Which arena, block of weights, input or output.
  int64_t offset = 0;  // In bytes.

  bool is_callers() const { return space == Space::input || space == Space::output; }
};

struct Step {
  std::string name;
  std::string sources;
  int64_t kernel = 0;
  std::vector<Address> arguments;
  std::vector<int64_t> sizes;
  int64_t tasks = 1;  // None where the sizes of a run call for another step.
  int64_t flops = 0;
  int64_t bytes = 0;
  int64_t peak_multiple = 1;
  // Empty, or an input and an output, where all that it does is copy the one to the other.
  std::vector<int64_t> tie;

  bool is_needless(std::span<const graft_tensor> inputs,
                   std::span<const graft_tensor> outputs) const {
    return tie.size() == 2 && inputs[tie[0]].data == outputs[tie[1]].data;
  }

  Error index_out_of_range() const {
    return invalid_input(sources.empty() ? "" : concat("node '", sources, "': "),
                         "an index is out of range");
  }
};

// A backend derives its plan from this one, and may derive its steps.
template <class BackendStep = Step>
struct Plan {
  std::vector<BackendStep> steps;
  std::vector<Formula> formulas;

  // As runtime.h has it: nothing but the copy to that output reads the input.
  bool may_tie(int64_t input, int64_t output) const {
    bool is_copied = false;
    for (const Step& step : steps) {
      const bool copies = step.tie == std::vector{input, output};
      is_copied = is_copied || copies;
      for (const Address& address : step.arguments) {
        if (!copies && address.space == Address::Space::input && address.index == input)
          return false;
      }
    }
    return is_copied;
  }
};

}  // namespace graft::launch
