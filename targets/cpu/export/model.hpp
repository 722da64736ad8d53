// A compiled model, as the parts of its library see it.
#pragma once

#include <map>

#include "cpu/plan.hpp"
#include "graft/cxx/artifact.hpp"

namespace graft::cpu {

// What the library's functions return.
enum Outcome : uint8_t {
  kOk,
  kIndexOutOfRange,
  kBadWorkspace,
  kUnsupportedProcessor,
  kBadSize,
  kNoRoom,
  kBadOverlap,
};

// A workspace is aligned to a page, starts with a block for each thread, and then holds tensors.
inline constexpr int64_t kPageBytes = 4096;
inline constexpr int64_t kMemberBytes = 128;

// An output that the next run takes as an input.
struct Carry {
  size_t output;
  size_t input;
  bool may_tie;
};

// Borrows the artifact.
class LibraryModel {
 public:
  LibraryModel(std::string library_name, std::string_view artifact);
  LibraryModel(const LibraryModel&) = delete;
  LibraryModel& operator=(const LibraryModel&) = delete;

  // One for each processor.
  const std::vector<Plan>& plans_of(const artifact::Partition& partition) const {
    return plans_.at(&partition);
  }
  const artifact::Tensor& tensor_of(const artifact::Port& port) const {
    return program.tensors[port.tensor];
  }

  std::string name;
  artifact::Program program;
  std::vector<artifact::Port> inputs;  // Without those whose value is built in.
  std::vector<size_t> dimensions;      // The symbols that the caller sets.
  std::vector<Carry> carries;
  bool is_fixed = true;  // No size in it is open, in any body.

  struct Machine {
    std::string name;
    std::vector<std::string> features;
  };
  std::vector<Machine> processors;

 private:
  void add_partition(const artifact::Partition& partition);
  void find_carries();
  bool may_tie(int64_t past, int64_t present) const;

  std::map<const artifact::Partition*, std::vector<Plan>> plans_;
};

// Whether a loop only appends rows to that one of its states.
inline bool is_appended(const artifact::Partition& loop, size_t state) {
  return loop.sections.at("appended").at(state) != 0;
}

}  // namespace graft::cpu
