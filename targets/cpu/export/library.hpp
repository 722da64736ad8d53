// A model as a C library that needs nothing of Graft. docs/export.md describes its files.
#pragma once

#include "cpu/codegen/processor.hpp"
#include "cpu/plan.hpp"
#include "graft/codegen.hpp"
#include "llvm/toolchain.hpp"

namespace graft::cpu {

// `kernels` are objects whose symbols start with `symbol_prefix(model)`.
void write_library(const Export& model, const Plan& plan, std::vector<std::string> kernels,
                   std::span<const std::byte> weights, const Processor& processor,
                   llvmgen::Toolchain& toolchain, PayloadBuilder& files);

inline std::string symbol_prefix(const Export& model) { return concat(model.name, '_'); }

}  // namespace graft::cpu
