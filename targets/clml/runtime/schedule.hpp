// Turns a network into calls of the library, and gives each tensor its place. A reshape is a view
// of its input. For a library that takes strides, so are transposes and slices, images are
// channels-last, and a concat is where its inputs are written.
#pragma once

#include "clml/network.hpp"
#include "clml/strides.hpp"

namespace graft::clml {

// Memory that one or more tensors lie in.
struct Store {
  enum class Kind : uint8_t { input, output, constant, temporary };

  Kind kind;
  size_t index = 0;    // Of the partition's input or output, or of the constant among the tensors.
  uint64_t bytes = 0;  // Of a temporary.
};

struct Placed : Strided {
  size_t store = 0;
  int64_t offset = 0;  // In elements.
};

struct LibraryCall {
  Operator op;  // Its parameters are the network's tensors. Its inputs and its output are these:
  std::vector<Placed> inputs;
  Placed output;
};

struct Schedule {
  std::vector<Store> stores;
  std::vector<LibraryCall> calls;
};

Schedule schedule_calls(const Network& network, bool takes_strides);

}  // namespace graft::clml
