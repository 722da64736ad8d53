// A graph's nodes in groups that have no cycle among them.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.hpp"

namespace graft::host {

using Nodes = std::vector<graft_node>;

// A cluster goes by the handle of one of its nodes. The graph must not change meanwhile.
class Clusters {
 public:
  // Each of `groups` is a cluster, and so is each other node.
  Clusters(const Graph& graph, const std::vector<Nodes>& groups);

  graft_node cluster_of(graft_node node) const { return cluster_of_[node]; }
  const Nodes& members(graft_node cluster) const { return members_[cluster]; }

  // Each after those that it reads from.
  Nodes in_order() const;

  // Joins the clusters of these nodes, unless a path leaves them and comes back. Looks only at what
  // lies between them in the order.
  bool merge(std::span<const graft_node> nodes);

  enum class Direction { readers, sources };
  // Once for each edge, and never for the cluster itself.
  template <class Visit>
  void for_each_neighbor(graft_node cluster, Direction direction, const Visit& visit) const {
    const auto reach = [&](graft_node node) {
      if (node != GRAFT_NONE && cluster_of_[node] != cluster) visit(cluster_of_[node]);
    };
    for (const graft_node member : members_[cluster]) {
      const NodeData& node = graph_.node(member);
      if (direction == Direction::sources) {
        for (const graft_value input : node.inputs) reach(graph_.value(input).producer);
        continue;
      }
      for (const graft_value output : node.outputs) {
        for (const graft_node user : graph_.value(output).users) reach(user);
      }
    }
  }

 private:
  void assign_positions();
  void join(const Nodes& clusters);
  std::optional<Nodes> reach(const Nodes& group, Direction direction, size_t first,
                             size_t last) const;

  const Graph& graph_;
  std::vector<graft_node> cluster_of_;
  std::vector<Nodes> members_;
  std::vector<size_t> positions_;  // A cluster's is above those of its sources. There are gaps.
};

}  // namespace graft::host
