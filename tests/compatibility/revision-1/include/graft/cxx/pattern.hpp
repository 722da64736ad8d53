// Finding a shape of nodes in a graph, for passes and backends alike.
//
//   const Pattern x = any();
//   const Pattern silu = x * op("sigmoid", {x});
//   for (Node node : graph.nodes("mul")) {
//     if (const Match match = silu.match(node)) graph.replace(node.output(), graph.add("silu",
//     {match[x]}));
//   }
//
// A pattern that stands in several places matches the same value in all. The operands of a
// commutative op match in either order. Only the root's results may be read outside the match,
// unless a pattern is marked `shared`.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graft/cxx/node.hpp"

namespace graft::pattern {

class Match;

inline bool is_commutative(std::string_view op) {
  return op == "add" || op == "mul" || op == "min" || op == "max" || op == "and" || op == "or" ||
         op == "xor" || op == "equal";
}

// The element of a constant that has just one, whatever its rank.
inline std::optional<double> scalar_of(Value value) {
  if (!value || !value.is_constant() || std::ssize(value.bytes()) != byte_width(value.dtype()))
    return std::nullopt;
  return load_element<double>(value.dtype(), value.bytes().data(), 0);
}

// Whether `stored` is `number`, but for the last digits that `dtype` holds.
inline bool is_near(double stored, double number, DType dtype) {
  double precision = 0;
  if (dtype == DType::bf16) precision = 4e-3;
  if (dtype == DType::f16) precision = 5e-4;
  if (dtype == DType::f32) precision = 1e-6;
  if (dtype == DType::f64) precision = 1e-14;
  return stored == number ||
         (std::isfinite(number) && std::abs(stored - number) <= precision * std::abs(number));
}

// Immutable, and cheap to copy. A copy is the same pattern.
class Pattern {
 public:
  using Test = std::function<bool(Value)>;

  // Matches what this pattern does, if the value passes the test.
  Pattern where(Test test) const {
    return Pattern({.alternatives = {*this}, .test = std::move(test)});
  }
  // The same with a test of the node that makes the value, which suits attributes.
  Pattern where_node(std::function<bool(Node)> test) const {
    return where([test = std::move(test)](Value value) {
      return value.producer() && test(value.producer());
    });
  }
  // Lets nodes outside the match read the value. Its producer then outlives a replacement.
  Pattern shared() const { return Pattern({.alternatives = {*this}, .is_shared = true}); }

  // False unless `root`, or a node's first output, has this shape.
  Match match(Value root) const;
  Match match(Node root) const;

  friend Pattern any();
  friend Pattern op(std::string name, std::vector<Pattern> operands);
  friend Pattern optional(const Pattern& operand);
  // The first that matches.
  friend Pattern operator|(const Pattern& a, const Pattern& b) {
    return Pattern({.alternatives = {a, b}});
  }

 private:
  friend class Match;

  struct Rule {
    std::string op;
    std::vector<Pattern> operands;
    std::vector<Pattern> alternatives;
    Test test;
    bool is_optional = false;
    bool is_shared = false;
  };

  explicit Pattern(Rule rule) : rule_(std::make_shared<const Rule>(std::move(rule))) {}

  std::shared_ptr<const Rule> rule_;
};

// What each part of a pattern stands for.
class Match {
 public:
  explicit operator bool() const { return !bindings_.empty(); }

  // False for an alternative that was not taken, or an optional operand that is left out.
  Value operator[](const Pattern& part) const {
    const auto found = std::ranges::find(bindings_, part.rule_.get(), &Binding::rule);
    return found == bindings_.end() ? Value() : found->value;
  }

  // The nodes that `op` patterns matched, each once and the root first: what a backend claims.
  std::vector<Node> nodes() const {
    std::vector<Node> nodes;
    for (const auto& [rule, value] : bindings_) {
      if (!rule->op.empty() && std::ranges::count(nodes, value.producer()) == 0)
        nodes.push_back(value.producer());
    }
    return nodes;
  }

 private:
  friend class Pattern;

  struct Binding {
    const Pattern::Rule* rule;
    Value value;
  };
  // Matches all that is left. If it fails, the caller tries its next choice.
  using Rest = std::function<bool()>;

  // The recursion is as deep as the pattern is large, whatever the graph.
  bool bind(const Pattern& pattern, Value value, const Rest& rest) {
    const Pattern::Rule& rule = *pattern.rule_;
    if (!value) return rule.is_optional && rest();
    if (const Value bound = (*this)[pattern]) return bound == value && rest();
    if (!rule.op.empty() && !value.is_produced_by(rule.op)) return false;
    bindings_.push_back({&rule, value});
    const Rest tested = [&] { return (!rule.test || rule.test(value)) && rest(); };
    if (bind_parts(rule, value, tested)) return true;
    bindings_.pop_back();
    return false;
  }

  bool bind_parts(const Pattern::Rule& rule, Value value, const Rest& rest) {
    if (rule.op.empty()) {
      const auto matches = [&](const Pattern& choice) { return bind(choice, value, rest); };
      return rule.alternatives.empty() ? rest() : std::ranges::any_of(rule.alternatives, matches);
    }
    std::vector<Value> inputs = value.producer().inputs();
    if (inputs.size() > rule.operands.size()) return false;
    inputs.resize(rule.operands.size());
    if (bind_operands(rule, inputs, 0, rest)) return true;
    std::ranges::reverse(inputs);
    return is_commutative(rule.op) && bind_operands(rule, inputs, 0, rest);
  }

  bool bind_operands(const Pattern::Rule& rule, const std::vector<Value>& inputs, size_t first,
                     const Rest& rest) {
    if (first == inputs.size()) return rest();
    return bind(rule.operands[first], inputs[first],
                [&] { return bind_operands(rule, inputs, first + 1, rest); });
  }

  bool is_self_contained() const {
    const std::vector<Node> inside = nodes();
    const auto is_inside = [&](Node user) { return std::ranges::count(inside, user) > 0; };
    const auto stays_inside = [&](Value value) {
      const auto shares = [&](const Binding& b) { return b.rule->is_shared && b.value == value; };
      return std::ranges::any_of(bindings_, shares) ||
             (!value.is_output() && std::ranges::all_of(value.users(), is_inside));
    };
    return std::ranges::all_of(inside, [&](Node node) {
      return node == inside.front() || std::ranges::all_of(node.outputs(), stays_inside);
    });
  }

  std::shared_ptr<const Pattern::Rule> root_;  // Keeps the rules of `bindings_` alive.
  std::vector<Binding> bindings_;
};

inline Match Pattern::match(Value root) const {
  Match match;
  match.root_ = rule_;
  match.bind(*this, root, [&] { return match.is_self_contained(); });
  return match;
}

inline Match Pattern::match(Node root) const { return match(root.output()); }

inline Pattern any() { return Pattern(Pattern::Rule()); }

// A result of a node of that op.
inline Pattern op(std::string name, std::vector<Pattern> operands) {
  return Pattern({.op = std::move(name), .operands = std::move(operands)});
}

// An operand that may be left out, such as a bias.
inline Pattern optional(const Pattern& operand) {
  return Pattern({.alternatives = {operand}, .is_optional = true});
}

inline Pattern constant() {
  return any().where([](Value value) { return value.is_constant(); });
}

// A constant with one element. Its rank may be above that of the other operands.
inline Pattern scalar() {
  return any().where([](Value value) { return scalar_of(value).has_value(); });
}

inline Pattern near(double number) {
  return scalar().where(
      [=](Value value) { return is_near(*scalar_of(value), number, value.dtype()); });
}

inline Pattern operator+(const Pattern& a, const Pattern& b) { return op("add", {a, b}); }
inline Pattern operator-(const Pattern& a, const Pattern& b) { return op("sub", {a, b}); }
inline Pattern operator*(const Pattern& a, const Pattern& b) { return op("mul", {a, b}); }
inline Pattern operator/(const Pattern& a, const Pattern& b) { return op("div", {a, b}); }

}  // namespace graft::pattern
