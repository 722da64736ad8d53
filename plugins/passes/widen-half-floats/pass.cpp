// For processors, which compute 16-bit floats in f32 anyway: the values between nodes stay in f32,
// so that the model gets the kernels of its f32 form. Its weights keep their 16 bits.
#include <unordered_map>

#include "graft/pass.hpp"
#include "support/bytes.hpp"
#include "support/exactness.hpp"
#include "support/values.hpp"

namespace graft::passes {
namespace {

bool is_half(Value value) { return is_float(value.dtype()) && bit_width(value.dtype()) == 16; }

class Widener {
 public:
  explicit Widener(Graph& graph) : graph_(graph), decisive_(graph) {}

  void run() {
    for (const Node node : graph_.nodes()) {
      const Value result = node.output();
      if (node.is("cast") && result.dtype() == DType::f32 && unrounded_.contains(node.input(0))) {
        if (!decisive_.contains(result)) graph_.replace(result, unrounded_.at(node.input(0)));
      } else if (is_worth_widening(node)) {
        widen(node);
      }
    }
  }

 private:
  // A cast that the model has is there to round.
  bool is_worth_widening(Node node) const {
    if (!is_half(node.output()) || node.output(1) || decisive_.contains(node.output()) ||
        is_among(node, {"cast", "bitcast", "dequantize", "if", "loop"}) ||
        node.op().find('.') != std::string::npos)
      return false;
    if (!is_among(node, {"reshape", "transpose", "broadcast", "slice", "pad", "concat", "gather",
                         "scatter"}))
      return true;
    // Moving what is stored in 16 bits, such as a cache, is cheaper that way.
    const auto is_wide = [&](Value input) { return unrounded_.contains(input); };
    const auto is_stored = [&](Value x) { return is_half(x) && !is_wide(x) && !x.is_constant(); };
    return std::ranges::any_of(node.inputs(), is_wide) &&
           std::ranges::none_of(node.inputs(), is_stored);
  }

  void widen(Node node) {
    std::vector<Value> inputs = node.inputs();
    for (Value& input : inputs) {
      if (is_half(input)) input = wide_form_of(input);
    }
    const Value wide = graph_.add(node.op(), inputs, node.attributes());
    const Value rounded = graph_.add("cast", {wide}, {{"to", node.output().dtype()}});
    graph_.replace(node.output(), rounded);
    unrounded_[rounded] = wide;
  }

  Value wide_form_of(Value half) {
    if (unrounded_.contains(half)) return unrounded_.at(half);
    if (!widened_.contains(half)) {
      const bool is_weight = half.is_constant() && half.rank() >= 2 &&
                             std::ranges::all_of(half.users(), [&](Node user) {
                               return is_among(user, {"matmul", "conv", "conv_transpose"});
                             });
      widened_[half] = is_weight ? graph_.add("cast", {half}, {{"to", DType::f32}})
                                 : converted(graph_, half, DType::f32);
    }
    return widened_.at(half);
  }

  Graph& graph_;
  DecisiveValues decisive_;
  std::unordered_map<Value, Value> unrounded_;
  std::unordered_map<Value, Value> widened_;
};

void widen_half_floats(Graph& graph, const Context& /*context*/) { Widener(graph).run(); }

}  // namespace
}  // namespace graft::passes

GRAFT_PLUGIN(R"({
  "name": "widen-half-floats", "version": "0.1.0", "abi": [1, 1], "op_set": 1,
  "symbolic_extents": true,
  "description": "Keeps the values between the nodes of an f16 or bf16 model in f32",
  "provides": [{"kind": "pass", "name": "widen-half-floats",
                "phase": "cleanup", "level": 3, "opt_in": true,
                "after": ["mark-exact-convolutions"]}]
})",
             graft::pass<graft::passes::widen_half_floats>("widen-half-floats"))
