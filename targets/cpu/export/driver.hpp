// The part of an exported library that follows its scripts and runs its threads. It is LLVM IR, so
// that exporting needs no C compiler for the target.
#pragma once

#include "cpu/export/entries.hpp"

namespace graft::cpu {

// The words of the team that a script sets, by their offsets.
inline constexpr int64_t kTeamScratch = 272;
inline constexpr int64_t kTeamScratchBytes = 280;  // For each thread.
inline constexpr int64_t kTeamMembers = 288;
inline constexpr int64_t kTeamSize = 296;

// A module that defines the library's functions.
std::string print_driver(const LibraryModel& model, const Interface& interface,
                         const LibraryData& data, const std::string& triple);

}  // namespace graft::cpu
