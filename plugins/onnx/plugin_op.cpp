#include "plugin_op.hpp"

namespace graft::onnx {
namespace {

Attribute convert(std::string_view name, const ModelAttribute& attribute) {
  using Kind = ModelAttribute::Kind;
  switch (attribute.kind) {
    case Kind::kInt: return {name, attribute.ints.at(0)};
    case Kind::kInts: return {name, attribute.ints};
    case Kind::kFloat: return {name, attribute.floats.at(0)};
    case Kind::kFloats: return {name, attribute.floats};
    case Kind::kString: return {name, attribute.strings.at(0)};
    default:
      throw unsupported(
          "the attribute '", name,
          "' is no number, list of numbers or string, so a plugin's op cannot take it");
  }
}

}  // namespace

Objects add_plugin_op(Graph& graph, Builder& builder, const ModelNode& node, const Objects& inputs,
                      const AttributeMap& attributes) {
  std::vector<Value> operands;
  for (const Object& input : inputs) {
    if (input && !operands.empty() && !operands.back())
      throw unsupported("a plugin's op can do without its last inputs only");
    operands.push_back(input ? Value(input.as_tensor()) : Value());
  }
  Attributes converted;
  for (const auto& [name, attribute] : attributes) {
    if (!is_for_tools(name)) converted.push_back(convert(name, *attribute));
  }
  Objects results;
  for (const Value output : graph.add_node(plugin_op_of(node), operands, converted).outputs())
    results.emplace_back(Tensor(output, builder));
  return results;
}

}  // namespace graft::onnx
