#include "file/model.hpp"

#include <onnx/onnx_pb.h>

#include "file/message.hpp"

namespace graft::onnx {
namespace {

using ::onnx::AttributeProto;
using ::onnx::FunctionProto;
using ::onnx::GraphProto;
using ::onnx::ModelProto;
using ::onnx::NodeProto;
using ::onnx::TypeProto;
using Kind = ModelAttribute::Kind;

// Fields that are newer than libonnx 1.12.
constexpr int kNodeOverloadField = 8;
constexpr int kFunctionDefaultsField = 11;
constexpr int kFunctionOverloadField = 13;

Body parse_graph(Bytes encoded, int depth);

std::string canonical_domain(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

std::string qualified(const std::string& domain, const std::string& type) {
  return canonical_domain(domain).empty() ? type : concat(domain, '.', type);
}

template <class Proto>
Opsets parse_opsets(const Proto& proto) {
  Opsets opsets;
  for (const auto& opset : proto.opset_import())
    opsets[canonical_domain(opset.domain())] = opset.version();
  return opsets;
}

Kind kind_of(AttributeProto::AttributeType type) {
  switch (type) {
    case AttributeProto::INT: return Kind::kInt;
    case AttributeProto::INTS: return Kind::kInts;
    case AttributeProto::FLOAT: return Kind::kFloat;
    case AttributeProto::FLOATS: return Kind::kFloats;
    case AttributeProto::STRING: return Kind::kString;
    case AttributeProto::STRINGS: return Kind::kStrings;
    default: return Kind::kOther;
  }
}

ModelAttribute parse_attribute(Bytes encoded, int depth) {
  const Message message(encoded, {AttributeProto::kTFieldNumber, AttributeProto::kGFieldNumber,
                                  AttributeProto::kSparseTensorFieldNumber});
  const auto proto = message.parse<AttributeProto>();
  ModelAttribute attribute{.name = proto.name(),
                           .reference = proto.ref_attr_name(),
                           .kind = kind_of(proto.type()),
                           .ints = {proto.ints().begin(), proto.ints().end()},
                           .floats = {proto.floats().begin(), proto.floats().end()},
                           .strings = {proto.strings().begin(), proto.strings().end()}};
  if (attribute.kind == Kind::kInt) {
    attribute.ints.assign(1, proto.i());
  } else if (attribute.kind == Kind::kFloat) {
    attribute.floats.assign(1, proto.f());
  } else if (attribute.kind == Kind::kString) {
    attribute.strings.assign(1, proto.s());
  } else if (const auto dense = message.one(AttributeProto::kTFieldNumber)) {
    attribute.kind = Kind::kTensor;
    attribute.tensor = {*dense};
  } else if (const auto sparse = message.one(AttributeProto::kSparseTensorFieldNumber)) {
    attribute.kind = Kind::kTensor;
    attribute.tensor = {*sparse, true};
  } else if (const auto graph = message.one(AttributeProto::kGFieldNumber)) {
    attribute.kind = Kind::kGraph;
    attribute.graph = std::make_shared<Body>(parse_graph(*graph, depth + 1));
  }
  return attribute;
}

ModelNode parse_node(Bytes encoded, int depth) {
  const Message message(encoded, {NodeProto::kAttributeFieldNumber, kNodeOverloadField});
  const auto proto = message.parse<NodeProto>();
  ModelNode node{.name = proto.name(),
                 .type = qualified(proto.domain(), proto.op_type()),
                 .domain = canonical_domain(proto.domain()),
                 .overload = message.text(kNodeOverloadField),
                 .inputs = {proto.input().begin(), proto.input().end()},
                 .outputs = {proto.output().begin(), proto.output().end()}};
  for (const std::string& output : node.outputs) {
    if (node.name.empty()) node.name = output;
  }
  require(!proto.op_type().empty(), "node '", node.name, "' names no operator");
  for (const Bytes attribute : message.all(NodeProto::kAttributeFieldNumber))
    node.attributes.push_back(parse_attribute(attribute, depth));
  return node;
}

std::string container_of(const TypeProto& type) {
  switch (type.value_case()) {
    case TypeProto::kTensorType:
    case TypeProto::VALUE_NOT_SET: return "";
    case TypeProto::kSequenceType: return "a sequence";
    case TypeProto::kMapType: return "a map";
    case TypeProto::kOptionalType: return "an optional";
    case TypeProto::kSparseTensorType: return "a sparse tensor";
    default: return "an opaque value";
  }
}

Port parse_port(const ::onnx::ValueInfoProto& proto) {
  const auto& tensor = proto.type().tensor_type();
  Port port{proto.name(), container_of(proto.type()), tensor.elem_type()};
  if (!tensor.has_shape()) return port;
  port.shape.emplace();
  for (const auto& dim : tensor.shape().dim()) {
    // Some exporters write a negative number for a dynamic dimension.
    const bool is_fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    port.shape->push_back({is_fixed ? dim.dim_value() : -1, dim.dim_param()});
  }
  return port;
}

void add_initializer(Body& body, StoredTensor tensor) {
  constexpr int kValues = ::onnx::SparseTensorProto::kValuesFieldNumber;
  constexpr int kName = ::onnx::TensorProto::kNameFieldNumber;
  const Bytes named = tensor.is_sparse
                          ? Message(tensor.encoded, {kValues}).one(kValues).value_or(Bytes())
                          : tensor.encoded;
  const std::string name = Message(named, {kName}).text(kName);
  require(body.initializers.emplace(name, tensor).second, "two initializers are named '", name,
          "'");
}

Body parse_graph(Bytes encoded, int depth) {
  if (depth > kMaxNesting) throw unsupported("subgraphs nest past the limit of ", kMaxNesting);
  const Message message(
      encoded, {GraphProto::kNodeFieldNumber, GraphProto::kInitializerFieldNumber,
                GraphProto::kSparseInitializerFieldNumber, GraphProto::kValueInfoFieldNumber});
  const auto proto = message.parse<GraphProto>();
  Body body;
  for (const auto& input : proto.input()) body.inputs.push_back(parse_port(input));
  for (const auto& output : proto.output()) body.outputs.push_back(parse_port(output));
  for (const Bytes tensor : message.all(GraphProto::kInitializerFieldNumber))
    add_initializer(body, {tensor});
  for (const Bytes tensor : message.all(GraphProto::kSparseInitializerFieldNumber))
    add_initializer(body, {tensor, true});
  for (const Bytes node : message.all(GraphProto::kNodeFieldNumber))
    body.nodes.push_back(parse_node(node, depth));
  return body;
}

void add_function(Model& model, Bytes encoded) {
  const Message message(
      encoded, {FunctionProto::kNodeFieldNumber, kFunctionDefaultsField, kFunctionOverloadField});
  const auto proto = message.parse<FunctionProto>();
  Function function{.opsets = parse_opsets(proto)};
  function.opsets.insert(model.opsets.begin(), model.opsets.end());
  for (const std::string& name : proto.input()) function.body.inputs.push_back({name});
  for (const std::string& name : proto.output()) function.body.outputs.push_back({name});
  for (const Bytes node : message.all(FunctionProto::kNodeFieldNumber))
    function.body.nodes.push_back(parse_node(node, 0));
  for (const Bytes attribute : message.all(kFunctionDefaultsField))
    function.defaults.push_back(parse_attribute(attribute, 0));

  const std::pair key(qualified(proto.domain(), proto.name()),
                      message.text(kFunctionOverloadField));
  require(model.functions.emplace(key, std::move(function)).second, "two functions are named '",
          key.first, "'");
}

}  // namespace

// The format has no magic number. Writers put the small IR version first, and a model's next field
// tells it from a tensor, which starts in the same way.
bool looks_like_model(Bytes content) noexcept {
  constexpr std::string_view kLaterTags = "\x12\x1a\x22\x28\x32\x3a\x42\x72";
  const auto at = [&](size_t index) { return static_cast<char>(content[index]); };
  if (content.size() < 2 || at(0) != '\x08' || (at(1) & 0x80) != 0) return false;
  return content.size() == 2 || kLaterTags.find(at(2)) != std::string_view::npos;
}

Model parse_model(Bytes content) {
  const Message message(content, {ModelProto::kGraphFieldNumber, ModelProto::kFunctionsFieldNumber,
                                  ModelProto::kTrainingInfoFieldNumber});
  const auto proto = message.parse<ModelProto>();
  const std::optional<Bytes> graph = message.one(ModelProto::kGraphFieldNumber);
  require(graph.has_value(), "the ONNX file is truncated or damaged: it has no graph");
  require(proto.opset_import_size() > 0,
          "the ONNX file is truncated or damaged: it names no opset");

  Model model{.graph = parse_graph(*graph, 0), .opsets = parse_opsets(proto)};
  for (const Bytes function : message.all(ModelProto::kFunctionsFieldNumber))
    add_function(model, function);
  return model;
}

}  // namespace graft::onnx
