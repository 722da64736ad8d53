// The functions that a library exports, each as a script.
#pragma once

#include <deque>

#include "cpu/export/inference.hpp"

namespace graft::cpu {

// Its script's parameters are the address of the team, the index of the processor or -1, and then
// the function's own.
struct Entry {
  static constexpr int32_t kHiddenParameters = 2;

  Entry(std::string function, std::vector<std::string_view> parameter_types, bool saturates)
      : name(std::move(function)),
        types(std::move(parameter_types)),
        script(kHiddenParameters + static_cast<int32_t>(types.size()), saturates) {}

  Word parameter(size_t index) {
    return script.parameter(kHiddenParameters + static_cast<int32_t>(index));
  }

  std::string name;
  std::vector<std::string_view> types;  // LLVM's.
  Script script;
};

// The struct NAME_call of an open model. Each of its members takes whole words.
struct CallLayout {
  // Of a tensor, and of the workspace, which has no shape.
  static constexpr int64_t kData = 0;
  static constexpr int64_t kBytes = 8;
  static constexpr int64_t kNeeded = 16;
  static constexpr int64_t kShape = 24;

  static constexpr int64_t kThreads = 0;
  static constexpr int64_t kLimit = 8;
  static constexpr int64_t kKept = 16;
  static constexpr int64_t kWorkspace = 24;
  static constexpr int64_t kDimensions = kWorkspace + kShape;

  explicit CallLayout(const LibraryModel& model);
  int64_t input(size_t index) const;
  int64_t output(size_t index) const { return input(input_slots + index); }

  // C has no empty arrays.
  size_t dimension_slots;
  size_t input_slots;
  size_t most_axes = 1;
};

struct Interface {
  std::deque<Entry> entries;
  // Of a fixed model's workspace.
  int64_t shared_bytes = 0;
  int64_t thread_bytes = 0;
  bool uses_limit = false;  // Of an open one.
};

Interface write_entries(const LibraryModel& model, LibraryData& data);

}  // namespace graft::cpu
