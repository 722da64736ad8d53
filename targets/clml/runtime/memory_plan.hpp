// Which buffer each temporary of a schedule lives in.
#pragma once

#include <span>

#include "clml/runtime/schedule.hpp"

namespace graft::clml {

struct MemoryPlan {
  std::vector<std::optional<size_t>> store_buffers;    // By store.
  std::vector<std::optional<size_t>> scratch_buffers;  // By call.
  std::vector<uint64_t> buffer_bytes;
};

// Temporaries and scratch memory whose lives do not overlap share a buffer.
MemoryPlan plan_memory(const Schedule& schedule, std::span<const uint64_t> scratch_bytes);

}  // namespace graft::clml
