// Where each tensor lives during a run, and what has to be copied.
#pragma once

#include <span>

#include "artifact/program.hpp"

namespace graft::host {

// An index into a model's devices, or the host's memory.
using DeviceId = int;
inline constexpr DeviceId kHostMemory = -1;

struct Place {
  enum class Kind { empty, input, output, constant, buffer };
  Kind kind = Kind::empty;
  size_t index = 0;  // Of the port, the tensor or the buffer.
  DeviceId device = kHostMemory;
};

// At least one end is in the host's memory.
struct Transfer {
  Place from;
  Place to;
  TensorId tensor = 0;
};

// A symbol is read off the element that lies at a place in the host's memory.
struct Reading {
  size_t symbol = 0;
  Place place;
};

struct Step {
  DeviceId device = kHostMemory;
  std::vector<Transfer> transfers;  // They come first.
  std::vector<Place> inputs;
  std::vector<Place> outputs;
  std::vector<Transfer> transfers_for_readings;  // These two come last.
  std::vector<Reading> readings;
};

// The size of a buffer for open tensors, which grows to the largest that it has held.
inline constexpr size_t kOpenSize = SIZE_MAX;

struct Buffer {
  DeviceId device = kHostMemory;
  size_t size = 0;
};

struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Reading> first_readings;  // Of inputs and constants.
  std::vector<Step> steps;              // One for each partition.
  std::vector<Transfer> final_transfers;
};

// Two ports whose tensor a state holds, in that memory.
struct Carry {
  size_t input;
  size_t output;
  DeviceId home = kHostMemory;
};

// `devices` has one entry for each partition. Those in the host's memory read the caller's inputs
// and write its outputs in place. Tensors whose lives do not overlap share a buffer.
Plan plan_memory(const Program& program, std::span<const DeviceId> devices,
                 std::span<const Carry> carries = {});

}  // namespace graft::host
