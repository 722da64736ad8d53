// Which backend each node would go to, without compiling any. A codegen may still decline it then.
#pragma once

#include "partition/selection.hpp"

namespace graft::host {

struct Assignment {
  const Backend* backend;
  Selection selection;
};

// The host runs such a node itself.
inline bool is_control_flow(const NodeData& node) { return !node.operation->bodies().empty(); }

// One for each backend that is offered nodes, in order.
inline std::vector<Assignment> assign_nodes(const std::list<Backend>& backends,
                                            const Graph& graph) {
  std::vector<Assignment> assignments;
  std::vector<Nodes> settled;
  Nodes left = graph.nodes();
  std::erase_if(left, [&](graft_node node) { return is_control_flow(graph.node(node)); });
  for (auto one = backends.begin(); one != backends.end() && !left.empty(); ++one) {
    const Backend* next = next_after(backends, *one);
    assignments.push_back({&*one, select_nodes(*one, graph, left, settled, next)});
    const Selection& selection = assignments.back().selection;
    settled.insert(settled.end(), selection.partitions.begin(), selection.partitions.end());
    std::erase_if(left, [&](graft_node node) { return selection.claims.is_claimed[node]; });
  }
  return assignments;
}

}  // namespace graft::host
