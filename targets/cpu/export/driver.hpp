// The part of an exported library that follows its scripts. It is LLVM IR, so
// that exporting needs no C compiler for the target.
#pragma once

#include "cpu/export/entries.hpp"

namespace graft::cpu {

// A module that defines the library's functions.
std::string print_driver(const LibraryModel& model, const Interface& interface,
                         const LibraryData& data, const std::string& triple);

}  // namespace graft::cpu
