// Applies local rules, each of which leaves less work, until none applies.
#include <unordered_map>

#include "graft/pass.hpp"
#include "simplify/rules.hpp"

namespace graft::passes {
namespace {

// A sweep shortens a chain of any length; more are needed only where one rule feeds another. The
// limit keeps the work linear.
constexpr int kMaxSweeps = 10;

using RulesByOp = std::unordered_map<std::string_view, std::vector<Rule>>;

RulesByOp index_rules() {
  RulesByOp index;
  for (const auto& rules : {algebra_rules(), view_rules(), layer_rules()}) {
    for (const Rule& rule : rules) {
      for (const std::string_view op : rule.ops) index[op].push_back(rule);
    }
  }
  return index;
}

bool apply_first(Graph& graph, Node node, const std::vector<Rule>& rules,
                 bool may_change_rounding) {
  const Value result = node.output();
  const bool is_half = is_float(result.dtype()) && bit_width(result.dtype()) == 16;
  for (const Rule& rule : rules) {
    if (rule.drops_half_rounding && is_half && !may_change_rounding) continue;
    if (const Value simpler = rule.rewrite(graph, node)) {
      graph.replace(result, simpler);
      return true;
    }
  }
  return false;
}

void simplify(Graph& graph, const Context& context) {
  const RulesByOp rules = index_rules();
  const bool may_change_rounding = context.opt_level() >= 3;
  bool has_changed = true;
  for (int sweep = 0; sweep < kMaxSweeps && has_changed; ++sweep) {
    context.throw_if_cancelled();
    has_changed = false;
    for (const Node node : graph.nodes()) {
      const auto own = rules.find(node.op());
      if (own != rules.end() && apply_first(graph, node, own->second, may_change_rounding))
        has_changed = true;
    }
  }
}

}  // namespace
}  // namespace graft::passes

GRAFT_PLUGIN(R"({
  "name": "simplify", "version": "0.1.0", "abi": [1, 1], "op_set": 1,
  "symbolic_extents": true,
  "description": "Exact algebra, merged views, pads into convolutions and biases into products",
  "provides": [{"kind": "pass", "name": "simplify",
                "phase": "canonicalize", "level": 1,
                "after": ["eliminate-dead-code", "eliminate-common-subexpressions",
                          "fold-constants"]}]
})",
             graft::pass<graft::passes::simplify>("simplify"))
