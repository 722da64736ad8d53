// An exported library's test of the processor that it finds itself on.
#pragma once

#include "cpu/codegen/processor.hpp"

namespace graft::cpu {

// NAME_is_supported as LLVM IR, which needs only the architecture's baseline.
std::string print_processor_check(std::string_view name, const Processor& processor);

}  // namespace graft::cpu
