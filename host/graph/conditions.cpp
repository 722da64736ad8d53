#include "graph/conditions.hpp"

#include <set>
#include <unordered_map>

#include "graph/derive.hpp"
#include "graph/expand.hpp"
#include "graph/limits.hpp"
#include "graph/schema.hpp"

namespace graft::host {
namespace {

std::vector<graft_node> needed_nodes(const Graph& graph) {
  std::vector<graft_node> roots;
  for (const graft_value id : graph.outputs()) roots.push_back(graph.value(id).producer);
  for (const Measure& measure : graph.measures())
    roots.push_back(graph.value(measure.value).producer);
  return nodes_behind(graph, roots);
}

// The counterpart of inference.cpp, which refuses what is wrong for all values of the symbols.
class Rules {
 public:
  explicit Rules(const Graph& graph) : graph_(graph), extents_(graph.extents()) {}

  void add(graft_node id) {
    id_ = id;
    const NodeData& node = graph_.node(id);
    const Operation& operation = *node.operation;
    const Extents& result = graph_.type(node.outputs.front()).shape;
    const Extents& x = node.inputs.empty() ? result : graph_.type(node.inputs.front()).shape;
    const std::string_view op = node.op();

    if (operation.schema().define) {
      const Graph definition = define(graph_, id);
      for (const Condition& condition : definition.conditions()) keep(condition);
      for (const Condition& condition : conditions_of_nodes(definition)) keep(condition);
    }
    if (op == "conv" || op == "pool") {
      add_window(operation, x,
                 op == "pool" ? operation.get_ints("window") : graph_.type(node.inputs[1]).shape);
    }
    for (const graft_value output : node.outputs) none_negative(graph_.type(output).shape);
    for (const graft_attribute& attribute : operation.attributes()) {
      if (attribute.kind == GRAFT_ATTRIBUTE_EXTENTS && view(attribute.name) != "starts")
        none_negative(operation.get_ints(view(attribute.name)));
    }
    if (op == "reshape") {
      const graft_extent from = extents_.product(x);
      const graft_extent to = extents_.product(result);
      if (from != to) keep({from, GRAFT_RELATION_EQUAL, to, "the number of elements changes"});
    } else if (op == "slice") {
      add_slice(operation, x, result);
    } else if (op == "top_k") {
      at_most(operation.get_int("k"), x[operation.get_int("axis")], "the axis is shorter than k");
    }
  }

  std::vector<Condition> conditions;

 private:
  // The window is the last axes of `kernel`.
  void add_window(const Operation& operation, const Extents& x, const Dims& kernel) {
    const size_t rank = x.size() - 2;
    for (size_t i = 0; i < rank; ++i) {
      const int64_t span =
          ((kernel[kernel.size() - rank + i] - 1) * operation.get_ints("dilations")[i]) + 1;
      const int64_t pads =
          operation.get_ints("pads_before")[i] + operation.get_ints("pads_after")[i];
      if (span > pads + 1)
        at_most(span - pads, x[i + 2], concat("the window does not fit axis ", i + 2), x[i + 2]);
    }
  }

  void add_slice(const Operation& operation, const Extents& x, const Extents& shape) {
    const graft_extent count = extents_.product(shape);
    for (size_t i = 0; i < x.size() && count != 0; ++i) {
      const graft_extent start = operation.get_ints("starts")[i];
      const int64_t step = operation.get_ints("steps")[i];
      const std::string reason = concat("the slice leaves axis ", i);
      const graft_extent distance = extents_.affine(shape[i], std::abs(step), -std::abs(step));
      const graft_extent end = extents_.affine(start, 1, 1);
      at_most(step > 0 ? 0 : distance, start, reason, count);
      at_most(step > 0 ? extents_.combine(GRAFT_EXTENT_ADD, end, distance) : end, x[i], reason,
              count);
    }
  }

  void none_negative(const Extents& all) {
    for (const graft_extent extent : all) at_most(0, extent, "an extent is negative");
  }

  void at_most(graft_extent left, graft_extent right, std::string reason, graft_extent guard = 1) {
    if (!extents_.never_exceeds(left, right))
      keep({left, GRAFT_RELATION_AT_MOST, right, std::move(reason), guard});
  }

  void keep(Condition condition) {
    if (extents_.bounds(condition.guard).min > 0) condition.guard = 1;
    if (!seen_.emplace(condition.left, condition.relation, condition.right, condition.guard).second)
      return;
    condition.reason = concat(graph_.label(id_), ": ", condition.reason);
    conditions.push_back(std::move(condition));
  }

  const Graph& graph_;
  ExtentTable& extents_;
  graft_node id_ = GRAFT_NONE;
  std::set<std::tuple<graft_extent, graft_relation, graft_extent, graft_extent>> seen_;
};

// The symbol on one side of the condition that the other side can stand for.
std::optional<std::pair<graft_extent, graft_extent>> solve(const Graph& graph,
                                                           const Condition& condition) {
  if (condition.relation != GRAFT_RELATION_EQUAL || condition.guard != 1) return std::nullopt;
  const ExtentTable& extents = graph.extents();
  const auto is_measured = [&](graft_extent symbol) {
    return std::ranges::count(graph.measures(), symbol, &Measure::symbol) > 0;
  };
  for (const auto& [symbol, other] :
       {std::pair(condition.right, condition.left), std::pair(condition.left, condition.right)}) {
    const Extents parts = extents.symbols_in(other);
    if (!extents.name_of(symbol).empty() && !is_measured(symbol) &&
        std::ranges::count(parts, symbol) == 0 && std::ranges::none_of(parts, is_measured))
      return std::pair(symbol, other);
  }
  return std::nullopt;
}

}  // namespace

std::vector<Condition> conditions_of_nodes(const Graph& graph) {
  Rules rules(graph);
  for (const graft_node id : needed_nodes(graph)) {
    if (graph.is_symbolic(id)) rules.add(id);
  }
  return std::move(rules.conditions);
}

std::vector<Condition> conditions_on_sizes(const Graph& graph) {
  std::vector<Condition> conditions;
  std::set<graft_extent> seen;
  for (const graft_node id : graph.nodes()) {
    for (const graft_value output : graph.node(id).outputs) {
      const Type& type = graph.type(output);
      if (type.is_static()) continue;
      const graft_extent bytes =
          graph.extents().affine(graph.extents().product(type.shape), byte_width(type.dtype), 0);
      if (graph.extents().never_exceeds(bytes, kMaxTensorBytes) || !seen.insert(bytes).second)
        continue;
      conditions.push_back({bytes, GRAFT_RELATION_AT_MOST, kMaxTensorBytes,
                            concat(graph.label(id), ": its result is past the limit of ",
                                   kMaxTensorBytes >> 30, " GiB")});
    }
  }
  return conditions;
}

std::vector<size_t> rounds_of_nodes(const Graph& graph) {
  std::vector<size_t> rounds(graph.node_id_limit());
  if (graph.measures().empty()) return rounds;
  std::unordered_map<graft_extent, const Measure*> measure_of;
  for (const Measure& measure : graph.measures()) measure_of[measure.symbol] = &measure;

  // The nodes are in order of their operands, but need not be in order of their symbols.
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (const graft_node id : graph.nodes()) {
      size_t round = 0;
      for (const graft_value input : graph.node(id).inputs)
        round = std::max(round, rounds[graph.value(input).producer]);
      for (const graft_extent symbol : graph.symbols_of(id)) {
        const auto found = measure_of.find(symbol);
        if (found == measure_of.end()) continue;
        const graft_node source = graph.value(found->second->value).producer;
        const bool is_own_result = source == id && found->second->axis != Measure::kElement;
        if (source != GRAFT_NONE && !is_own_result) round = std::max(round, rounds[source] + 1);
      }
      if (round > graph.measures().size())
        throw invalid_input(graph.label(id), " needs a symbol that is measured from its result");
      has_changed |= std::exchange(rounds[id], round) != round;
    }
  }
  return rounds;
}

std::vector<Condition> merge_equal_symbols(Graph& graph) {
  std::vector<Condition> merged;
  for (size_t i = 0; i < graph.conditions().size(); ++i) {
    const Condition condition = graph.conditions()[i];
    const auto solution = solve(graph, condition);
    if (!solution) continue;
    try {
      graph = bind_symbols(
          graph, {{std::string(graph.extents().name_of(solution->first)), solution->second}});
    } catch (const Error&) {
      continue;  // The graph is right as it is, and a run checks the condition.
    }
    merged.push_back(condition);
    i = SIZE_MAX;  // The conditions that are left have moved up.
  }
  return merged;
}

}  // namespace graft::host
