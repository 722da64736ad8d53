// An exported library's test of the processor that it finds itself on.
#pragma once

#include "cpu/export/model.hpp"

namespace graft::cpu {

// LLVM IR that needs only the architecture's baseline: NAME_is_supported, and @choose_processor,
// which yields the index of the first of the model's processors that this one can stand for, or -1.
std::string print_processor_check(const LibraryModel& model, bool is_x86);

}  // namespace graft::cpu
