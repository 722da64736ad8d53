// For codegens: a program's launches as the steps of a plan.
#pragma once

#include <span>
#include <vector>

#include "kernelgen/program/program.hpp"
#include "launch/plan.hpp"

namespace graft::launch {

// Where a buffer starts.
struct Location {
  Address::Space space;
  int64_t index = 0;
  kernelgen::Size offset;
};

// Of each of the program's buffers, with one arena and one block of weights.
std::vector<Location> locate_buffers(const kernelgen::Program& program);

Step step_of(const kernelgen::Launch& launch, std::span<const Location> buffers,
             kernelgen::SizeWriter& sizes);

}  // namespace graft::launch
