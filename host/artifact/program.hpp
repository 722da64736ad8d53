// A compiled model: partitions in the order that they run, and the tensors between them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "errors/log.hpp"
#include "graft/cxx/formulas.hpp"
#include "graph/graph.hpp"

namespace graft::host {

using OpCounts = std::map<std::string, uint64_t, std::less<>>;

// An index into Program::tensors.
using TensorId = size_t;

// In a program, each extent is a reference as formulas.hpp defines it.
struct Tensor {
  Type type;
  std::optional<Constant> constant;
};

// A run reads its value off a tensor: the extent of an axis, or the one element.
struct Symbol {
  std::string name;
  Bounds bounds;
  TensorId tensor = 0;
  int64_t axis = Measure::kElement;
};

// What a caller is told of an axis. Only one that is open has a name.
struct Axis {
  std::string name;
  Bounds bounds;
};

struct Port {
  std::string name;
  TensorId tensor = 0;
  bool has_default = false;
  bool is_bound = false;  // An input whose tensor is the constant that it has to equal.
  std::vector<Axis> axes;
};

struct Section {
  std::string name;
  Constant content;
};

struct Program;

// The backend of a partition with bodies: the host runs `if` and `loop` itself.
inline constexpr std::string_view kHostBackend = "host";

struct Partition {
  std::string backend;
  std::string plugin;  // That of the codegen.
  uint64_t payload_version = 0;
  OpCounts ops;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  std::vector<Section> sections;
  Extents symbols;
  std::vector<Program> bodies;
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
  std::vector<Symbol> symbols;
  std::vector<Formula> formulas;
  std::vector<Condition> conditions;
};

// "f32[1, 3]", for a static type.
inline std::string to_string(const Type& type) { return concat(type.dtype, type.shape); }

}  // namespace graft::host
