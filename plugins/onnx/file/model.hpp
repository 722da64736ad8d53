// An ONNX model as plain data. It points into the file's content, where the weights stay.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graft/importer.hpp"

namespace graft::onnx {

using Bytes = std::span<const std::byte>;

// A TensorProto or SparseTensorProto that is not decoded until a node reads it.
struct StoredTensor {
  Bytes encoded;
  bool is_sparse = false;
};

struct Body;

struct ModelAttribute {
  enum class Kind { kOther, kInt, kInts, kFloat, kFloats, kString, kStrings, kTensor, kGraph };

  std::string name;
  std::string reference;  // In a function: the caller's attribute that stands here.
  Kind kind = Kind::kOther;
  Dims ints;  // A single number or string is a list of one.
  std::vector<double> floats;
  std::vector<std::string> strings;
  StoredTensor tensor;
  std::shared_ptr<const Body> graph;
};

struct ModelNode {
  std::string name;  // That of its first output, if it has none of its own.
  std::string type;  // With the domain unless that is ONNX's own: "com.microsoft.Gelu".
  std::string domain;
  std::string overload;
  std::vector<std::string> inputs;  // An empty name is an optional one that is left out.
  std::vector<std::string> outputs;
  std::vector<ModelAttribute> attributes;
};

// A graph's input or output.
struct Port {
  std::string name;
  std::string container;  // "a sequence" and so on; empty for a tensor.
  int32_t element_type = 0;
  std::optional<std::vector<DeclaredDim>> shape;
};

// The main graph, a subgraph, or what a function does.
struct Body {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, StoredTensor, std::less<>> initializers;
  std::vector<ModelNode> nodes;
};

// The version of each domain. ONNX's own has the empty name.
using Opsets = std::map<std::string, int64_t, std::less<>>;

struct Function {
  Body body;
  Opsets opsets;
  std::vector<ModelAttribute> defaults;
};

struct Model {
  Body graph;
  Opsets opsets;
  std::map<std::pair<std::string, std::string>, Function> functions;  // By type and overload.

  const Function* function_called_by(const ModelNode& node) const {
    if (functions.empty()) return nullptr;
    const auto found = functions.find({node.type, node.overload});
    return found == functions.end() ? nullptr : &found->second;
  }
};

bool looks_like_model(Bytes content) noexcept;
Model parse_model(Bytes content);

}  // namespace graft::onnx
