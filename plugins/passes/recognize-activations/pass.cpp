// Finds activation functions that an exporter spelled out, and puts the composite op in their
// place.
#include <numbers>

#include "graft/cxx/pattern.hpp"
#include "graft/pass.hpp"

namespace graft::passes {
namespace {

using namespace pattern;

struct Activation {
  Pattern spelling;
  std::string_view op;
  Attributes attributes;
};

Pattern scaled(const Pattern& a, double factor) {
  return (a * near(factor)) | (a / near(1 / factor));
}

// a * b * factor, in any grouping.
Pattern scaled_product(const Pattern& a, const Pattern& b, double factor) {
  return scaled(a * b, factor) | (scaled(a, factor) * b) | (a * scaled(b, factor));
}

Pattern with_attributes(const Pattern& a, const std::vector<std::pair<std::string, double>>& all) {
  return a.where_node([=](Node node) {
    // An attribute that came from ONNX was a float there.
    return std::ranges::all_of(all, [&](const auto& named) {
      return is_near(node.get_float(named.first), named.second, DType::f32);
    });
  });
}

Pattern exact_gelu(const Pattern& x) {
  const Pattern gate = op("erf", {scaled(x, 1 / std::numbers::sqrt2)}) + near(1);
  return scaled_product(x, gate, 0.5);
}

Pattern tanh_gelu(const Pattern& x) {
  constexpr double kCubic = 0.044715;
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Pattern quadratic = scaled_product(x, x, kCubic);
  const Pattern cubic = scaled(op("pow", {x, near(3)}) | (x * x * x), kCubic) | (quadratic * x);
  const Pattern argument = scaled(x + cubic, kRootOfTwoOverPi) |
                           scaled_product(x, quadratic + near(1), kRootOfTwoOverPi);
  return scaled_product(x, op("tanh", {argument}) + near(1), 0.5);
}

Pattern hard_swish(const Pattern& x) {
  const Pattern gate =
      with_attributes(op("hard_sigmoid", {x}), {{"alpha", 1.0 / 6}, {"beta", 0.5}});
  const Pattern relu6 = with_attributes(op("clip", {x + near(3)}), {{"min", 0}, {"max", 6}});
  return (x * gate) | scaled_product(x, relu6, 1.0 / 6);
}

// Spelled out in f16, the sum rounds to 1 and small log-probabilities become 0.
void recognize_softmaxes(Graph& graph) {
  const auto along_one_axis = [](const Pattern& operand, const char* kind) {
    return op("reduce", {operand}).where_node([kind](Node node) {
      return node.get_string("kind") == kind && node.get_ints("axes").size() == 1;
    });
  };
  const Pattern x = any();
  const Pattern highest = along_one_axis(x, "max");
  const Pattern shifted = x - highest;
  const Pattern powers = op("exp", {shifted});
  const Pattern total = along_one_axis(powers, "sum");
  for (const auto& [spelling, name] :
       {std::pair{powers / total, "softmax"}, {shifted - op("log", {total}), "log_softmax"}}) {
    for (const Node node : graph.nodes()) {
      const Match match = spelling.match(node);
      if (!match) continue;
      const Dims axes = match[total].producer().get_ints("axes");
      if (axes == match[highest].producer().get_ints("axes"))
        graph.replace(node.output(), graph.add(name, {match[x]}, {{"axis", axes[0]}}));
    }
  }
}

void recognize_activations(Graph& graph, const Context& /*context*/) {
  const Pattern x = any();
  const Pattern denominator = op("exp", {op("neg", {x})}) + near(1);
  const std::vector<Activation> activations{
      {near(1) / denominator, "sigmoid"},
      {(x * op("sigmoid", {x})) | (x / denominator), "silu"},
      {hard_swish(x), "hard_swish"},
      {exact_gelu(x), "gelu"},
      {tanh_gelu(x), "gelu", {{"approximation", "tanh"}}},
  };
  for (const Node node : graph.nodes()) {
    if (!node.is("mul") && !node.is("div")) continue;
    for (const auto& [spelling, op, attributes] : activations) {
      const Match match = spelling.match(node);
      // A constant of a higher rank would have added axes.
      if (!match || match[x].rank() != node.output().rank()) continue;
      graph.replace(node.output(), graph.add(op, {match[x]}, attributes));
      break;
    }
  }
  recognize_softmaxes(graph);
}

}  // namespace
}  // namespace graft::passes

GRAFT_PLUGIN(R"({
  "name": "recognize-activations", "version": "0.1.0", "abi": [1, 1], "op_set": 1,
  "symbolic_extents": true,
  "description": "Finds gelu, silu, sigmoid, hard_swish and softmax that are spelled out",
  "provides": [{"kind": "pass", "name": "recognize-activations",
                "phase": "optimize", "level": 3}]
})",
             graft::pass<graft::passes::recognize_activations>("recognize-activations"))
