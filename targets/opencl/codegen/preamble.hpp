// The macros and functions that printed kernels use.
#pragma once

#include <span>
#include <string>

#include "kernelgen/ir/kernel.hpp"

namespace graft::opencl {

bool needs_f64(std::span<const kernelgen::Kernel> kernels);

// Where a driver lacks an extension other than f64, the same source builds with plain code for it.
std::string print_preamble(std::span<const kernelgen::Kernel> kernels);

}  // namespace graft::opencl
