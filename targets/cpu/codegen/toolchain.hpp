// LLVM and its linker, as libraries. All of this may be called from several threads at once.
#pragma once

#include <string>
#include <vector>

#include "cpu/codegen/processor.hpp"

namespace graft::cpu {

enum class Output : uint8_t { object, assembly };

// Optimises and compiles LLVM IR in text form.
std::string compile_module(const std::string& module, const Processor& processor, Output output);

// Links objects into a shared object that depends on the C maths library and the compiler's
// runtime.
std::string link_shared_object(const std::vector<std::string>& objects, const Processor& processor);

std::string llvm_version();

}  // namespace graft::cpu
