// LLVM and its linker, as libraries. All of this may be called from several threads at once.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace graft::llvmgen {

enum class Output : uint8_t { object, assembly };

// Optimises and compiles LLVM IR in text form.
std::string compile_module(const std::string& module, const std::string& triple, Output output);

// An object that holds the bytes, read-only and aligned, under a hidden symbol.
std::string compile_data(const std::string& symbol, std::span<const std::byte> bytes,
                         const std::string& triple);

// Links objects into a shared object that depends on the C maths library and the compiler's
// runtime. One with a `soname` is for other programs to link, and may also use POSIX threads.
std::string link_shared_object(const std::vector<std::string>& objects, const std::string& triple,
                               const std::string& soname = {});

// A static library, whose members are called `name`_N.o.
std::string make_archive(const std::vector<std::string>& objects, std::string_view name);

std::string llvm_version();

}  // namespace graft::llvmgen
