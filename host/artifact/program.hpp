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
  static constexpr int64_t kDrawn = -2;  // As its `axis`: the value is random instead.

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
// A loop's section has a byte for each state: whether the body does nothing but append rows to it.
inline constexpr std::string_view kAppendedSection = "appended";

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
  std::map<std::string, std::string> meanings;  // By the port's name.
};

// A program of one partition, whose inputs and outputs have these static types.
inline Program program_of(Partition partition, const std::vector<Type>& inputs,
                          const std::vector<Type>& outputs) {
  Program program;
  const auto add = [&](const Type& type, std::vector<Port>& ports, std::vector<TensorId>& ids) {
    Port& port = ports.emplace_back(Port{concat(ports.size()), program.tensors.size()});
    for (const graft_extent extent : type.shape) port.axes.push_back({"", {extent, extent}});
    ids.push_back(program.tensors.size());
    program.tensors.push_back({type});
  };
  for (const Type& type : inputs) add(type, program.inputs, partition.inputs);
  for (const Type& type : outputs) add(type, program.outputs, partition.outputs);
  program.partitions.push_back(std::move(partition));
  return program;
}

inline Program program_of(Partition partition, const Graph& graph) {
  std::vector<Type> inputs;
  std::vector<Type> outputs;
  for (const graft_value input : graph.inputs()) inputs.push_back(graph.type(input));
  for (const graft_value output : graph.outputs()) outputs.push_back(graph.type(output));
  return program_of(std::move(partition), inputs, outputs);
}

// "f32[1, 3]", for a static type.
inline std::string to_string(const Type& type) { return concat(type.dtype, type.shape); }

}  // namespace graft::host
