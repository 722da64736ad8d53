// Rules for elementwise ops.
#include <cmath>

#include "graft/cxx/pattern.hpp"
#include "simplify/rules.hpp"
#include "support/values.hpp"

namespace graft::passes {
namespace {

// Whether `x op constant` is x. Since -0 + 0 is 0, the zero that a float sum ignores is -0.
bool is_neutral(std::string_view op, Value constant) {
  const std::optional<double> number = uniform_value(constant);
  if (!number) return false;
  if (op == "add") return *number == 0 && (std::signbit(*number) || !is_float(constant.dtype()));
  if (op == "sub" || op == "or" || op == "xor") return *number == 0 && !std::signbit(*number);
  return *number == 1 && (op != "and" || constant.dtype() == DType::boolean);
}

Value drop_neutral_operand(Graph& graph, Node node) {
  const std::string op = node.op();
  Value kept;
  if (pattern::is_commutative(op) && is_neutral(op, node.input(0))) kept = node.input(1);
  if (is_neutral(op, node.input(1))) kept = node.input(0);
  return kept ? broadcast_to(graph, kept, node.output().shape()) : Value();
}

Value square_by_product(Graph& graph, Node pow) {
  const Value x = pow.input(0);
  if (uniform_value(pow.input(1)) != 2.0) return {};
  return broadcast_to(graph, graph.add("mul", {x, x}), pow.output().shape());
}

Value maximum_with_zero(Graph& graph, Node max) {
  for (const size_t side : {0, 1}) {
    const Value x = max.input(1 - side);
    if (uniform_value(max.input(side)) == 0.0 && x.shape() == max.output().shape())
      return graph.add("relu", {x});
  }
  return {};
}

Value cancel_pair(Graph& /*graph*/, Node node) {
  return node.input(0).is_produced_by(node.op()) ? node.input(0).producer().input(0) : Value();
}

Value drop_repetition(Graph& /*graph*/, Node node) {
  return node.input(0).is_produced_by(node.op()) ? node.input(0) : Value();
}

Value simplify_condition(Graph& graph, Node select) {
  const Value condition = select.input(0);
  if (const std::optional<double> holds = uniform_value(condition))
    return broadcast_to(graph, select.input(*holds != 0 ? 1 : 2), select.output().shape());
  if (!condition.is_produced_by("not")) return {};
  return graph.add("select", {condition.producer().input(0), select.input(2), select.input(1)});
}

// Whether every value comes back from `wide` as it was.
bool survives_round_trip(DType dtype, DType wide) {
  if (dtype == DType::boolean) return true;
  if (is_integer(dtype) && is_integer(wide)) return bit_width(wide) >= bit_width(dtype);
  if (is_integer(dtype)) return is_float(wide) && bit_width(wide) >= 2 * bit_width(dtype);
  return is_float(wide) && bit_width(wide) > bit_width(dtype);
}

Value drop_idle_cast(Graph& /*graph*/, Node cast) {
  const Value x = cast.input(0);
  const DType to = cast.output().dtype();
  if (x.dtype() == to) return x;
  if (!x.is_produced_by(cast.op())) return {};
  const Value original = x.producer().input(0);
  const bool is_lossless = cast.is("bitcast") || survives_round_trip(to, x.dtype());
  return original.dtype() == to && is_lossless ? original : Value();
}

// An elementwise op broadcasts by itself, and does less work on the smaller operand.
Value broadcast_afterwards(Graph& graph, Node node) {
  std::vector<Value> inputs = node.inputs();
  bool has_broadcast = false;
  for (Value& input : inputs) {
    if (!input.is_produced_by("broadcast")) continue;
    input = input.producer().input(0);
    has_broadcast = true;
  }
  if (!has_broadcast) return {};
  return broadcast_to(graph, graph.add(node.op(), inputs, node.attributes()),
                      node.output().shape());
}

}  // namespace

std::vector<Rule> algebra_rules() {
  return {
      {{"add", "sub", "mul", "div", "pow", "and", "or", "xor"}, drop_neutral_operand},
      {{"pow"}, square_by_product},
      {{"max"}, maximum_with_zero},
      {{"neg", "not"}, cancel_pair},
      {{"abs", "relu", "floor", "ceil", "round"}, drop_repetition},
      {{"select"}, simplify_condition},
      {{"cast", "bitcast"}, drop_idle_cast},
      {{"add", "sub", "mul", "div", "rem", "pow", "min", "max", "neg", "not", "and", "or", "xor",
        "equal", "less", "less_equal", "select", "cast"},
       broadcast_afterwards},
  };
}

}  // namespace graft::passes
