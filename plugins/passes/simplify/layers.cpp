// Rules that let a convolution, a pool or a matrix product take in its neighbours.
#include <cmath>

#include "simplify/rules.hpp"
#include "support/values.hpp"

namespace graft::passes {
namespace {

// A conv pads with zeros. A pool skips its padding, which for a maximum is to pad with -inf.
bool pads_like(Node layer, Value filler) {
  if (layer.is("conv")) return uniform_value(filler) == 0.0;
  return layer.get_string("kind") == "max" && uniform_value(filler) == -HUGE_VAL;
}

Value absorb_pad(Graph& graph, Node layer) {
  const Node pad = layer.input(0).producer();
  if (!pad.is("pad") || !pads_like(layer, pad.input(1))) return {};
  Attributes pads;
  for (const std::string_view side : {"before", "after"}) {
    const Shape added = pad.get_extents(side);
    if (!is_static(added) || added[0] != 0 || added[1] != 0) return {};
    const std::string name = concat("pads_", side);
    Dims own = layer.get_ints(name);
    for (size_t i = 0; i < own.size(); ++i) own[i] += added[i + 2].number();
    pads.emplace_back(name, own);
  }
  std::vector<Value> inputs = layer.inputs();
  inputs[0] = pad.input(0);
  return graph.add(layer.op(), inputs, layer.attributes(pads));
}

// The order in which a matmul adds is the backend's choice anyway.
Value absorb_bias(Graph& graph, Node add) {
  for (const size_t side : {0, 1}) {
    const Value product = add.input(side);
    const Node matmul = product.producer();
    if (!matmul.is("matmul") || matmul.input(2) || !product.sole_user()) continue;
    if (product.shape() != add.output().shape() || !product.extent(-1).is_number()) continue;
    if (const Value bias = constant_shaped(graph, add.input(1 - side), {product.dim(-1)}))
      return graph.add("matmul", {matmul.input(0), matmul.input(1), bias});
  }
  return {};
}

bool keeps_rows(Node reshape) {
  const Value from = reshape.input(0);
  const Value to = reshape.output();
  return from.rank() >= 2 && to.rank() >= 2 && from.extent(-1) == to.extent(-1) &&
         to.extent(-1).bounds().min > 0;
}

// A product with one matrix treats all rows alike, however they are grouped. So of two reshapes
// around it, one that keeps the rows can merge with the other.
Value merge_reshapes_around_matmul(Graph& graph, Node after) {
  const Node matmul = after.input(0).producer();
  if (!matmul.is("matmul") || !after.input(0).sole_user() || matmul.input(1).rank() != 2) return {};
  const Node before = matmul.input(0).producer();
  if (!before.is("reshape")) return {};
  const auto multiply = [&](Value rows) {
    return graph.add("matmul", {rows, matmul.input(1), matmul.input(2)});
  };
  Shape shape = after.output().shape();
  if (keeps_rows(before)) return reshaped(graph, multiply(before.input(0)), shape);
  if (!keeps_rows(after)) return {};
  shape.back() = matmul.input(0).extent(-1);
  return multiply(reshaped(graph, before.input(0), shape));
}

}  // namespace

std::vector<Rule> layer_rules() {
  return {
      {{"conv", "pool"}, absorb_pad},
      {{"add"}, absorb_bias, /*drops_half_rounding=*/true},
      {{"reshape"}, merge_reshapes_around_matmul},
  };
}

}  // namespace graft::passes
