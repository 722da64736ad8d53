// A compiled model: partitions in the order that they run, and the tensors between them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "errors/log.hpp"
#include "graph/type.hpp"

namespace graft::host {

using OpCounts = std::map<std::string, uint64_t, std::less<>>;

// An index into Program::tensors.
using TensorId = size_t;

struct Tensor {
  Type type;
  std::optional<Constant> constant;
};

struct Port {
  std::string name;
  TensorId tensor = 0;
  bool has_default = false;
  bool is_bound = false;  // An input whose tensor is the constant that it has to equal.
};

struct Section {
  std::string name;
  Constant content;
};

struct Partition {
  std::string backend;
  std::string plugin;  // That of the codegen.
  uint64_t payload_version = 0;
  OpCounts ops;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  std::vector<Section> sections;
};

struct Program {
  std::vector<Tensor> tensors;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Partition> partitions;

  // Shown whenever the program is read again, if any node fell back to `reference`.
  std::string fallback_notice;
  // What the compile told the user, which a hit in the cache repeats.
  std::vector<Message> messages;
  // The name of the target that it was compiled for.
  std::string target;
};

// "f32[1, 3]", for a static type.
inline std::string to_string(const Type& type) { return concat(type.dtype, type.shape); }

}  // namespace graft::host
