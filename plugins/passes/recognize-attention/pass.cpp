// Finds softmax(scale * q k^T + mask) v, wherever an exporter put the scale.
#include <cmath>

#include "graft/cxx/pattern.hpp"
#include "graft/pass.hpp"
#include "support/values.hpp"

namespace graft::passes {
namespace {

using namespace pattern;

// A value that may have been multiplied or divided by a number.
struct Scaled {
  Pattern operand;
  Pattern factor = scalar();
  Pattern divisor = scalar();
  Pattern result = (operand * factor) | (operand / divisor) | operand;

  double scale(const Match& match) const {
    return scalar_of(match[factor]).value_or(1) / scalar_of(match[divisor]).value_or(1);
  }
};

Shape leading_axes(Value matrices) {
  Shape shape = matrices.shape();
  shape.resize(std::max<size_t>(shape.size(), 2) - 2);
  return shape;
}

// PyTorch's exporters set rows of weights to 0 where they are NaN, as those of a query that may see
// no key are. The result there is 0 * v, and this puts it in without the weights at hand. Any other
// NaN in the result comes from a column of v that is not finite, for which 0 * v is NaN too.
Value zero_undefined_rows(Graph& graph, Value result, Value v) {
  const Value zeros = graph.add("mul", {v, graph.scalar(v.dtype(), 0.0)});
  const Value fallback =
      graph.add("reduce", {zeros}, {{"kind", "sum"}, {"axes", Dims{v.rank() - 2}}});
  return graph.add("select", {graph.add("equal", {result, result}), result, fallback});
}

class Recognizer {
 public:
  explicit Recognizer(Graph& graph) : graph_(graph) {}

  void replace_attention(Node root) const {
    const Match match = attention_.match(root);
    if (!match || !has_plain_shapes(match)) return;
    // simplify turns a constant mask of the keys into the product's bias.
    const Value bias = match[bias_];
    if (bias && (match[mask_] || scores_.scale(match) != 1)) return;

    const double scale =
        q_.scale(match) * kt_.scale(match) * k_.scale(match) * scores_.scale(match);
    if (!std::isnormal(static_cast<float>(scale))) return;

    const Value v = match[v_];
    Value result =
        graph_.add("attention", {match[q_.operand], keys(match), v, bias ? bias : match[mask_]},
                   {{"scale", scale}});
    if (match[guarded_]) result = zero_undefined_rows(graph_, result, v);
    graph_.replace(root.output(), result);
  }

 private:
  bool has_plain_shapes(const Match& match) const {
    const Value product = match[scores_.operand];
    const auto lines_up = [&](Value operand) {
      return operand.rank() == product.rank() && leading_axes(operand) == leading_axes(product);
    };
    // Constant keys are the weights of two dense layers, which a backend packs ahead of time.
    return lines_up(match[q_.operand]) && lines_up(match[kt_.operand]) && lines_up(match[v_]) &&
           !match[kt_.operand].is_constant() && match[weights_].shape() == product.shape() &&
           (!match[k_.operand] || match[k_.operand].rank() == product.rank()) &&
           (!match[guarded_] || match[guarded_].rank() == product.rank());
  }

  Value keys(const Match& match) const {
    const Value kt = match[kt_.operand];
    const Value k = match[k_.operand];
    Dims perm = k ? kt.producer().get_ints("perm") : identity_permutation(kt.rank());
    std::swap(perm.end()[-2], perm.end()[-1]);
    return transposed(graph_, k ? k : kt, perm);
  }

  Graph& graph_;
  Scaled q_{any()};
  Scaled k_{any()};
  Scaled kt_{op("transpose", {k_.result}) | any()};
  Pattern bias_ = any();
  Scaled scores_{op("matmul", {q_.result, kt_.result, optional(bias_)})};
  Pattern mask_ = any();
  Pattern weights_ =
      op("softmax", {(scores_.result + mask_) | scores_.result}).where_node([](Node softmax) {
        return softmax.get_int("axis") == softmax.output().rank() - 1;
      });
  Pattern is_number_ = op("equal", {weights_, weights_});
  Pattern guarded_ = op("select", {is_number_, weights_, near(0)}) |
                     op("select", {op("not", {is_number_}), near(0), weights_});
  Pattern v_ = any();
  Pattern attention_ = op("matmul", {weights_ | guarded_, v_});
};

void recognize_attention(Graph& graph, const Context& /*context*/) {
  const Recognizer recognizer(graph);
  for (const Node node : graph.nodes("matmul")) recognizer.replace_attention(node);
}

}  // namespace
}  // namespace graft::passes

GRAFT_PLUGIN(R"({
  "name": "recognize-attention", "version": "0.1.0", "abi": [1, 1], "op_set": 1,
  "symbolic_extents": true,
  "description": "Finds scaled dot-product attention that is spelled out",
  "provides": [{"kind": "pass", "name": "recognize-attention",
                "phase": "optimize", "level": 3}]
})",
             graft::pass<graft::passes::recognize_attention>("recognize-attention"))
