#include "support/bytes.hpp"

#include "support/values.hpp"

namespace graft::passes {

bool is_single(Value value) { return without_units(value.shape()).empty(); }

bool is_fixed_view(Value value) {
  while (value.is_produced_by("reshape") || value.is_produced_by("transpose")) {
    if (!is_static(value.shape())) return false;
    value = value.producer().input(0);
  }
  return value.is_constant();
}

Node dequantize_of(Value value) {
  const Node node = value.producer();
  return node.is("dequantize") && holds_bytes(node.input(0)) ? node : Node();
}

Value flipped(Graph& graph, Value x) {
  if (const Value source = unflipped(x)) return source;
  const bool is_signed = x.dtype() == DType::i8;
  const DType other = is_signed ? DType::u8 : DType::i8;
  if (x.is_constant()) {
    return graph.build_constant(other, x.dims(), [&](std::span<std::byte> to) {
      std::ranges::transform(x.bytes(), to.begin(), [](std::byte b) { return b ^ std::byte{128}; });
    });
  }
  const Value turned = graph.add("xor", {x, graph.scalar(x.dtype(), is_signed ? -128 : 128)});
  return graph.add("bitcast", {turned}, {{"to", other}});
}

Value unflipped(Value x) {
  if (!holds_bytes(x) || !x.is_produced_by("bitcast")) return {};
  const Node turn = x.producer().input(0).producer();
  const bool turns_top_bit = turn.is("xor") && turn.output().dtype() != x.dtype() &&
                             turn.input(1).rank() == 0 &&
                             std::abs(uniform_value(turn.input(1)).value_or(0)) == 128;
  return turns_top_bit ? turn.input(0) : Value();
}

Value add_folded(Graph& graph, std::string_view op, const std::vector<Value>& operands,
                 const Attributes& attributes) {
  const Node node = graph.add_node(op, operands, attributes);
  if (!std::ranges::all_of(operands, &Value::is_constant) || !is_static(node.output().shape()))
    return node.output();
  const Value result = graph.evaluate(node.output());
  graph.discard(node);
  return result;
}

Value converted(Graph& graph, Value x, DType to) {
  return x.dtype() == to ? x : add_folded(graph, "cast", {x}, {{"to", to}});
}

Value transposed_parameter(Graph& graph, Value parameter, const Dims& perm) {
  if (parameter.rank() == 0) return parameter;
  Shape shape = parameter.shape();
  shape.insert(shape.begin(), perm.size() - shape.size(), 1);
  return add_folded(graph, "transpose",
                    {add_folded(graph, "reshape", {parameter}, {{"shape", shape}})},
                    {{"perm", perm}});
}

bool is_even_in_sums(Node layer, size_t operand, Value parameter) {
  if (is_single(parameter)) return true;
  const int64_t rank = layer.input(operand).rank();
  Shape shape = parameter.shape();
  shape.insert(shape.begin(), rank - parameter.rank(), 1);
  if (layer.is("matmul")) return shape[operand == 0 ? rank - 1 : rank - 2] == 1;
  const bool is_transposed = layer.is("conv_transpose");
  shape.erase(shape.begin() + (is_transposed ? 1 : 0));
  return operand == 1 && without_units(shape).empty() &&
         (!is_transposed || layer.get_int("groups") == 1);
}

}  // namespace graft::passes
