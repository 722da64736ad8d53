// A model as a C library that needs nothing of Graft. docs/export.md describes its files.
#pragma once

#include "graft/codegen.hpp"
#include "llvm/toolchain.hpp"

namespace graft::cpu {

// Empty unless the model is being exported.
std::string library_name(const Context& context);

// The artifact's payloads have been compiled for the library that the context names.
void write_library(std::string_view artifact, const std::string& triple,
                   llvmgen::Toolchain& toolchain, PayloadBuilder& files, const Context& context);

}  // namespace graft::cpu
