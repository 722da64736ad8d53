// The part of an exported library that takes the runtime's place. It is LLVM IR, so that exporting
// needs no C compiler for the target.
#pragma once

#include <map>

#include "cpu/export/library.hpp"

namespace graft::cpu {

// A run's memory: what all threads share, and then a block for each.
struct Workspace {
  explicit Workspace(const Plan& plan);

  // Within the shared part, which starts with the arena.
  int64_t arguments;
  int64_t status;
  int64_t done;
  int64_t shared_bytes;
  // Within a thread's block.
  int64_t scratch;
  int64_t thread_bytes;
  // What the caller provides apart from the blocks: the shared part, and room to align it.
  int64_t fixed_bytes;
};

std::string weights_symbol(const Export& model);

// A module that defines NAME_run.
std::string print_driver(const Export& model, const Plan& plan, const Processor& processor);

// Replaces each ${key}. What it puts in is not searched again.
std::string fill_in(std::string_view text, const std::map<std::string_view, std::string>& values);

}  // namespace graft::cpu
