// Prints kernelgen's loop IR as LLVM IR.
#pragma once

#include <span>
#include <string>

#include "cpu/codegen/processor.hpp"
#include "kernelgen/ir/kernel.hpp"

namespace graft::cpu {

// A module with a KernelFunction for each kernel, numbered from `first_number`.
std::string print_module(std::span<const kernelgen::Kernel> kernels, int64_t first_number,
                         const Processor& processor, const std::string& symbol_prefix = {});

}  // namespace graft::cpu
