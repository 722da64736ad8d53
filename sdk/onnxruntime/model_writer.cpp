#include "model_writer.hpp"

#include <protozero/pbf_writer.hpp>

#include "graft/cxx/error.hpp"

namespace graft::ort {
namespace {

using Message = protozero::pbf_writer;

// The numbers of onnx.proto's fields.
namespace model_proto {
constexpr uint32_t kIrVersion = 1, kGraph = 7, kOpset = 8;
}
namespace graph_proto {
constexpr uint32_t kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12;
}
namespace node_proto {
constexpr uint32_t kInput = 1, kOutput = 2, kName = 3, kType = 4, kAttribute = 5, kDomain = 7;
}
namespace attribute_proto {
constexpr uint32_t kName = 1, kType = 20;
// The field of a value, and its type.
using Kind = std::pair<uint32_t, int32_t>;
constexpr Kind kFloat{2, 1}, kInt{3, 2}, kString{4, 3}, kTensor{5, 4}, kGraph{6, 5};
constexpr Kind kFloats{7, 6}, kInts{8, 7}, kStrings{9, 8};
}  // namespace attribute_proto
namespace tensor_proto {
constexpr uint32_t kDims = 1, kType = 2, kStrings = 6, kName = 8, kRaw = 9, kExternal = 13,
                   kLocation = 14;
}

void add(Message& message, uint32_t field, float value) { message.add_float(field, value); }
void add(Message& message, uint32_t field, int64_t value) { message.add_int64(field, value); }
void add(Message& message, uint32_t field, const std::string& text) {
  message.add_string(field, text);
}

// Of an opset, or of an entry of a map.
void add_pair(Message& parent, uint32_t field, const std::string& key, const auto& value) {
  Message pair(parent, field);
  add(pair, 1, key);
  add(pair, 2, value);
}

// protozero leaves out a message without fields, which a scalar's shape and an unknown axis are.
void add_type(Message& value, const Ort::ConstTensorTypeAndShapeInfo& tensor) {
  std::string axes;
  const std::vector<int64_t> dims = tensor.GetShape();
  const std::vector<const char*> names = tensor.GetSymbolicDimensions();
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    std::string bytes;
    Message dim(bytes);
    if (dims[axis] >= 0) dim.add_int64(1, dims[axis]);
    if (dims[axis] < 0 && *names[axis] != '\0') dim.add_string(2, names[axis]);
    Message(axes).add_message(1, bytes);
  }
  Message type(value, 2);
  Message tensor_type(type, 1);
  tensor_type.add_int32(1, tensor.GetElementType());
  tensor_type.add_message(2, axes);
}

class ModelWriter {
 public:
  WrittenModel write(const Part& part) && {
    {
      Message model(result_.content);
      model.add_int64(model_proto::kIrVersion, part.graph.GetOnnxIRVersion());
      add_graph(Message(model, model_proto::kGraph), part, /*has_types=*/true);
      for (const auto& [domain, version] : part.graph.GetOperatorSets())
        add_pair(model, model_proto::kOpset, domain, version);
    }
    return std::move(result_);
  }

 private:
  // The node that has a subgraph gives its inputs their types.
  void add_graph(Message graph, const Part& part, bool has_types) {
    for (const Ort::ConstNode& node : part.nodes)
      add_node(Message(graph, graph_proto::kNode), node);
    graph.add_string(graph_proto::kName, "part");
    for (const Ort::ConstValueInfo& constant : part.constants) {
      Ort::ConstValue value{nullptr};
      Ort::ThrowOnError(constant.GetInitializer(value).release());
      add_tensor(Message(graph, graph_proto::kInitializer), constant.GetName(), value, true);
    }
    for (const Ort::ConstValueInfo& input : part.inputs) {
      Message value(graph, graph_proto::kInput);
      value.add_string(1, input.GetName());
      if (has_types) add_type(value, input.TypeInfo().GetTensorTypeAndShapeInfo());
    }
    for (const Ort::ConstValueInfo& output : part.outputs)
      Message(graph, graph_proto::kOutput).add_string(1, output.GetName());
  }

  void add_node(Message message, const Ort::ConstNode& node) {
    for (const Ort::ConstValueInfo& input : node.GetInputs())
      message.add_string(node_proto::kInput, input ? input.GetName() : "");
    for (const Ort::ConstValueInfo& output : node.GetOutputs())
      message.add_string(node_proto::kOutput, output ? output.GetName() : "");
    message.add_string(node_proto::kName, node.GetName());
    message.add_string(node_proto::kType, node.GetOperatorType());
    message.add_string(node_proto::kDomain, node.GetDomain());
    for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
      if (attribute.GetType() != ORT_OP_ATTR_GRAPH)
        add_attribute(Message(message, node_proto::kAttribute), attribute);
    }
    for (const auto& [name, body] : node.GetSubgraphs()) {
      Message attribute(message, node_proto::kAttribute);
      attribute.add_string(attribute_proto::kName, name);
      attribute.add_int32(attribute_proto::kType, attribute_proto::kGraph.second);
      add_graph(
          Message(attribute, attribute_proto::kGraph.first),
          {body, body.GetNodes(), body.GetInputs(), body.GetInitializers(), body.GetOutputs()},
          /*has_types=*/false);
    }
  }

  void add_attribute(Message message, const Ort::ConstOpAttr& attribute) {
    using namespace attribute_proto;
    const auto one = [&](Kind kind, auto value) {
      Ort::ThrowOnError(attribute.GetValue(value).release());
      message.add_int32(kType, kind.second);
      add(message, kind.first, value);
    };
    const auto many = [&](Kind kind, auto values) {
      Ort::ThrowOnError(attribute.GetValueArray(values).release());
      message.add_int32(kType, kind.second);
      for (const auto& value : values) add(message, kind.first, value);
    };
    message.add_string(kName, attribute.GetName());
    switch (attribute.GetType()) {
      case ORT_OP_ATTR_INT: return one(kInt, int64_t());
      case ORT_OP_ATTR_FLOAT: return one(kFloat, float());
      case ORT_OP_ATTR_STRING: return one(kString, std::string());
      case ORT_OP_ATTR_INTS: return many(kInts, std::vector<int64_t>());
      case ORT_OP_ATTR_FLOATS: return many(kFloats, std::vector<float>());
      case ORT_OP_ATTR_STRINGS: return many(kStrings, std::vector<std::string>());
      case ORT_OP_ATTR_TENSOR: {
        Ort::Value value{nullptr};
        Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(value).release());
        message.add_int32(kType, kTensor.second);
        return add_tensor(Message(message, kTensor.first), "", value.GetConst(), false);
      }
      default: throw unsupported("the attribute '", attribute.GetName(), "' cannot be read");
    }
  }

  void add_tensor(Message message, const std::string& name, const Ort::ConstValue& value,
                  bool lasts) {
    using namespace tensor_proto;
    constexpr size_t kLeastLent = 1024;
    if (!value || !value.IsTensor()) throw unsupported("'", name, "' is no dense tensor");
    const Ort::TensorTypeAndShapeInfo type = value.GetTensorTypeAndShapeInfo();
    for (const int64_t dim : type.GetShape()) message.add_int64(kDims, dim);
    message.add_int32(kType, type.GetElementType());
    message.add_string(kName, name);
    if (type.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
      for (size_t i = 0; i < type.GetElementCount(); ++i)
        message.add_string(kStrings, value.GetStringTensorElement(i));
      return;
    }
    const size_t size = value.GetTensorSizeInBytes();
    if (!lasts || size < kLeastLent)
      return message.add_bytes(kRaw, static_cast<const char*>(value.GetTensorRawData()), size);
    add_pair(message, kExternal, "location", concat(result_.weights.size()));
    message.add_int32(kLocation, 1);
    result_.weights.emplace_back(static_cast<const std::byte*>(value.GetTensorRawData()), size);
  }

  WrittenModel result_;
};

}  // namespace

WrittenModel write_model(const Part& part) { return ModelWriter().write(part); }

}  // namespace graft::ort
