// A byte that is a function of one other byte has 256 cases. Where that function is dear, or rounds
// as a backend likes, they are computed once and looked up.
#include <unordered_map>
#include <unordered_set>

#include "graft/pass.hpp"
#include "support/bytes.hpp"
#include "support/values.hpp"

namespace graft::passes {
namespace {

constexpr int64_t kCases = 256;
// Bounds the work for one table.
constexpr size_t kMostSteps = 64;

using Names = std::unordered_set<std::string_view>;

// Faster than a table on most processors, and the same on all.
bool is_plain(Node node) {
  static const Names kOps{"add",  "sub",     "mul",   "div",      "neg",        "abs",
                          "min",  "max",     "relu",  "clip",     "leaky_relu", "floor",
                          "ceil", "round",   "equal", "less",     "less_equal", "select",
                          "cast", "bitcast", "xor",   "quantize", "dequantize"};
  return kOps.contains(node.op());
}

bool is_dear(Node node) {
  static const Names kOps{"exp",   "expm1",   "log",  "log1p",        "sqrt",       "pow",
                          "erf",   "tanh",    "sin",  "cos",          "tan",        "asin",
                          "acos",  "atan",    "sinh", "cosh",         "asinh",      "acosh",
                          "atanh", "sigmoid", "silu", "hard_sigmoid", "hard_swish", "gelu"};
  return kOps.contains(node.op());
}

// How a value follows from the bytes `source`.
struct Function {
  Value source;
  std::vector<Node> steps;  // Each after those that it reads from.
  bool is_dear = false;
};

class Tabulator {
 public:
  explicit Tabulator(Graph& graph) : graph_(graph) {}

  void run() {
    std::vector<Value> ends;
    for (const Node node : graph_.nodes()) {
      const std::optional<Function> function = function_of(node);
      if (!function) continue;
      functions_[node.output()] = *function;
      if (function->is_dear && holds_bytes(node.output())) ends.push_back(node.output());
    }
    // From the last on, so that a chain gets one table, and those within it are never made.
    for (auto end = ends.rbegin(); end != ends.rend(); ++end) {
      const Function& function = functions_.at(*end);
      if (function.steps.back().is_removed()) continue;
      graph_.replace(*end, graph_.add("graft.look_up", {function.source, table_of(function)}));
    }
  }

 private:
  std::optional<Function> function_of(Node node) const {
    Function joined{.is_dear = is_dear(node)};
    if (!joined.is_dear && !is_plain(node)) return std::nullopt;
    for (const Value input : node.inputs()) {
      if (input.is_constant() && is_single(input)) continue;
      const auto known = functions_.find(input);
      if (known == functions_.end() && !holds_bytes(input)) return std::nullopt;
      const Function own = known == functions_.end() ? Function{input} : known->second;
      if (joined.source && joined.source != own.source) return std::nullopt;
      joined.source = own.source;
      joined.is_dear |= own.is_dear;
      for (const Node step : own.steps) {
        if (std::ranges::count(joined.steps, step) == 0) joined.steps.push_back(step);
      }
    }
    joined.steps.push_back(node);
    if (!joined.source || joined.source.shape() != node.output().shape() ||
        joined.steps.size() > kMostSteps)
      return std::nullopt;
    return joined;
  }

  Value table_of(const Function& function) {
    std::unordered_map<Value, Value> cases;
    Value last = cases[function.source] =
        graph_.constant(function.source.dtype(), {kCases}, identity_permutation(kCases));
    for (const Node step : function.steps) {
      std::vector<Value> inputs = step.inputs();
      for (Value& input : inputs)
        input = cases.contains(input) ? cases[input] : constant_shaped(graph_, input, {});
      last = cases[step.output()] = graph_.add(step.op(), inputs, step.attributes());
    }
    const Value table = graph_.evaluate(last);
    graph_.discard(last.producer());
    return table;
  }

  Graph& graph_;
  std::unordered_map<Value, Function> functions_;
};

void tabulate_activations(Graph& graph, const Context& /*context*/) {
  if (graph.has_op("graft.look_up")) Tabulator(graph).run();
}

}  // namespace
}  // namespace graft::passes

GRAFT_PLUGIN(R"({
  "name": "tabulate-activations", "version": "0.1.0", "abi": [1, 1], "op_set": 1,
  "symbolic_extents": true,
  "description": "Looks up the activations of quantised tensors in tables",
  "provides": [{"kind": "pass", "name": "tabulate-activations",
                "phase": "optimize", "level": 1,
                "after": ["narrow-activations", "fuse-quantized-layers"]}]
})",
             graft::pass<graft::passes::tabulate_activations>("tabulate-activations"))
