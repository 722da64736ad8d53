// What every runtime of kernelgen's kernels reads: launches in order, and where their tensors lie.
//
// Offsets, sizes and counts are references into the plan's formulas, as graft/cxx/formulas.hpp has
// them: without open dimensions, plain numbers.
#pragma once

#include <cstdint>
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
};

}  // namespace graft::launch
