// The loop IR as text, for people.
#pragma once

#include <string>

#include "kernelgen/ir/kernel.hpp"

namespace graft::kernelgen {

std::string to_string(Type type);
std::string print_instruction(const Kernel& kernel, Ref ref);
std::string print_kernel(const Kernel& kernel);

}  // namespace graft::kernelgen
