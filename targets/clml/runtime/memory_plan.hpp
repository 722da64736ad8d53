// Where each tensor of a network lives while it runs.
#pragma once

#include <span>

#include "clml/network.hpp"

namespace graft::clml {

struct Home {
  enum class Kind { input, output, constant, buffer };
  Kind kind = Kind::buffer;
  size_t index = 0;  // Of the partition's input or output, the tensor, or the buffer.
};

struct MemoryPlan {
  std::vector<Home> homes;                             // By tensor.
  std::vector<std::optional<size_t>> scratch_buffers;  // By operator.
  std::vector<uint64_t> buffer_bytes;
};

// For each tensor, the one whose memory it uses. A reshape shares its input's, unless both have to
// lie in memory that is not the partition's own.
std::vector<TensorId> find_owners(const Network& network);

// Tensors and scratch memory whose lives do not overlap share a buffer.
MemoryPlan plan_memory(const Network& network, std::span<const TensorId> owners,
                       std::span<const uint64_t> scratch_bytes);

}  // namespace graft::clml
