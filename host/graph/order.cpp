// Walks over a whole graph: its order, and its verification.
#include <unordered_map>

#include "graph/graph.hpp"
#include "graph/schema.hpp"

namespace graft::host {
namespace {

void verify_node(const Graph& graph, graft_node id) {
  const NodeData& node = graph.node(id);
  std::vector<const Type*> inputs;
  inputs.reserve(node.inputs.size());
  for (const graft_value input : node.inputs) inputs.push_back(&graph.type(input));
  const std::vector<Type> types = infer_types(*node.operation, inputs, graph);
  const auto type_of = [&](graft_value output) -> const Type& { return graph.type(output); };
  if (!std::ranges::equal(types, node.outputs, {}, {}, type_of))
    throw invalid_input("the types of ", graph.label(id), " do not follow from its inputs");
}

// Generated code relies on this, and whoever adds a constant writes its bytes.
void verify_booleans(const ValueData& value) {
  if (!value.constant || value.type.dtype != DType::boolean) return;
  if (std::ranges::any_of(value.constant->bytes(), [](std::byte b) { return b > std::byte{1}; }))
    throw invalid_input("a bool constant holds a byte other than 0 and 1");
}

}  // namespace

std::vector<graft_node> nodes_behind(const Graph& graph, std::span<const graft_node> roots,
                                     graft_node first) {
  struct Visit {
    graft_node node;
    size_t next_input;
  };
  std::vector<graft_node> order;
  std::vector<Visit> path;
  // A map and no table, so that a small part of a large graph is cheap.
  std::unordered_map<graft_node, bool> is_finished(roots.size());
  const auto enter = [&](graft_node id) {
    if (id == GRAFT_NONE || id < first) return;
    const auto [state, is_new] = is_finished.try_emplace(id, false);
    if (is_new) {
      path.push_back({id, 0});
    } else if (!state->second) {
      throw invalid_input("the graph has a cycle through ", graph.label(id));
    }
  };
  for (const graft_node root : roots) {
    enter(root);
    while (!path.empty()) {
      Visit& visit = path.back();
      const std::vector<graft_value>& inputs = graph.node(visit.node).inputs;
      if (visit.next_input < inputs.size()) {
        enter(graph.value(inputs[visit.next_input++]).producer);
      } else {
        is_finished[visit.node] = true;
        order.push_back(visit.node);
        path.pop_back();
      }
    }
  }
  return order;
}

const std::vector<graft_node>& Graph::nodes() const {
  const std::scoped_lock lock(order_mutex_);
  if (order_) return *order_;
  std::vector<graft_node> by_age;
  by_age.reserve(state_.node_count);
  bool is_ordered = true;
  for (graft_node id = 1; id < state_.nodes.size(); ++id) {
    if (state_.nodes[id].is_removed) continue;
    by_age.push_back(id);
    for (const graft_value input : state_.nodes[id].inputs)
      is_ordered = is_ordered && state_.values[input].producer < id;
  }
  return order_.emplace(is_ordered ? std::move(by_age) : nodes_behind(*this, by_age));
}

void verify(const Graph& graph) {
  std::vector<bool> is_checked(graph.value_id_limit());
  const auto check_once = [&](graft_value id) {
    if (!is_checked[id]) verify_booleans(graph.value(id));
    is_checked[id] = true;
  };
  for (const graft_node id : graph.nodes()) {
    verify_node(graph, id);
    std::ranges::for_each(graph.node(id).inputs, check_once);
  }
  std::ranges::for_each(graph.outputs(), check_once);
}

}  // namespace graft::host
