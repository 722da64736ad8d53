// Prints kernels of the loop IR as OpenCL C 1.2. plan.hpp describes their parameters.
#pragma once

#include <string>
#include <vector>

#include "kernelgen/ir/kernel.hpp"
#include "opencl/codegen/hardware.hpp"

namespace graft::opencl {

// What holds for all launches of a kernel.
struct KernelUse {
  std::string title;
  int64_t most_tasks = 1;
  std::vector<int64_t> alignments;  // Of each argument, in bytes.
};

bool may_fail(const kernelgen::Kernel& kernel);
// Otherwise it is local memory, which on a processor belongs to the thread and stays in its cache.
bool has_global_scratch(const kernelgen::Kernel& kernel, const Hardware& hardware);

std::string print_kernel(const kernelgen::Kernel& kernel, const std::string& name,
                         const KernelUse& use, const Hardware& hardware);

}  // namespace graft::opencl
