// LLVM and its linker, as libraries. Only the program graft-llvm links them; toolchain.hpp says
// what each does.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace graft::llvmgen::tools {

std::string compile_module(const std::string& module, const std::string& triple, bool as_assembly);
std::string compile_data(const std::string& symbol, std::string_view bytes,
                         const std::string& triple);
std::string link_shared_object(std::span<const std::string> objects, const std::string& triple,
                               const std::string& soname);
std::string make_archive(std::span<const std::string> objects, std::string_view name);

}  // namespace graft::llvmgen::tools
