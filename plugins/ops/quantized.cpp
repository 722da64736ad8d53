#include "quantized.hpp"

#include <numeric>

namespace graft::ops {
namespace {

Value widened(Graph& graph, Value x) { return graph.add("cast", {x}, {{"to", DType::i32}}); }

void require_narrow_factors(const Operands& node) {
  const DType left = node.input(0).dtype();
  const DType right = node.input(1).dtype();
  if ((left != DType::u8 && left != DType::i16) || (right != DType::i8 && right != DType::i16))
    throw invalid_input("it multiplies u8 or i16 by i8 or i16, not ", left, " by ", right);
}

}  // namespace

Value integer_matmul(Graph& graph, const Operands& node, const Context& /*context*/) {
  require_narrow_factors(node);
  return graph.add("matmul",
                   {widened(graph, node.input(0)), widened(graph, node.input(1)), node.input(2)});
}

Value integer_conv(Graph& graph, const Operands& node, const Context& /*context*/) {
  require_narrow_factors(node);
  const auto on_all_axes = [&](std::string_view name) {
    Shape pads{0, 0};
    for (const int64_t pad : node.get_ints(name)) pads.emplace_back(pad);
    return pads;
  };
  const Value padded =
      graph.add("pad", {node.input(0), node.input(2)},
                {{"before", on_all_axes("pads_before")}, {"after", on_all_axes("pads_after")}});
  return graph.add("conv", {widened(graph, padded), widened(graph, node.input(1)), node.input(3)},
                   {{"strides", node.get_ints("strides")},
                    {"dilations", node.get_ints("dilations")},
                    {"groups", node.get_int("groups")}});
}

Value look_up(Graph& graph, const Operands& node, const Context& /*context*/) {
  const Value x = node.input(0);
  const Value table = node.input(1);
  const auto is_byte = [](DType dtype) { return dtype == DType::u8 || dtype == DType::i8; };
  if (!is_byte(x.dtype()) || !is_byte(table.dtype()) || table.shape() != Shape{256})
    throw invalid_input("it takes 8-bit integers, and a table of 256 such");
  // A negative index counts from the end, where its bits lead.
  return graph.add("gather", {table, widened(graph, x)});
}

Value range(Graph& graph, const Operands& node, const Context& /*context*/) {
  const Value x = node.input(0);
  if (x.dtype() != DType::f32) throw invalid_input("it takes f32, not ", x.dtype());
  Dims axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  const auto extreme = [&](const char* kind) {
    const Value all = axes.empty() ? x : graph.add("reduce", {x}, {{"kind", kind}, {"axes", axes}});
    return graph.add(
        kind, {graph.add("reshape", {all}, {{"shape", Shape{1}}}), graph.scalar(DType::f32, 0)});
  };
  return graph.add("concat", {extreme("min"), extreme("max")}, {{"axis", 0}});
}

}  // namespace graft::ops
