#include "partition/clusters.hpp"

#include <algorithm>
#include <queue>
#include <unordered_set>
#include <utility>

namespace graft::host {

Clusters::Clusters(const Graph& graph, const std::vector<Nodes>& groups)
    : graph_(graph),
      cluster_of_(graph.node_id_limit()),
      members_(graph.node_id_limit()),
      positions_(graph.node_id_limit()) {
  for (const graft_node node : graph.nodes()) {
    cluster_of_[node] = node;
    members_[node] = {node};
  }
  for (const Nodes& group : groups) join(group);
  assign_positions();
}

// Stays close to the graph's own order, in which the nodes of a pattern lie near each other.
void Clusters::assign_positions() {
  const Nodes& nodes = graph_.nodes();
  std::vector<size_t> rank(cluster_of_.size());
  std::vector<size_t> edges_to_wait_for(cluster_of_.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < nodes.size(); ++i) {
    rank[nodes[i]] = i;
    for_each_neighbor(nodes[i], Direction::sources,
                      [&](graft_node) { ++edges_to_wait_for[nodes[i]]; });
    if (cluster_of_[nodes[i]] == nodes[i] && edges_to_wait_for[nodes[i]] == 0) ready.push(i);
  }
  for (size_t position = 0; !ready.empty(); ++position) {
    const graft_node cluster = nodes[ready.top()];
    ready.pop();
    positions_[cluster] = position;
    for_each_neighbor(cluster, Direction::readers, [&](graft_node reader) {
      if (--edges_to_wait_for[reader] == 0) ready.push(rank[reader]);
    });
  }
  if (std::ranges::any_of(edges_to_wait_for, [](size_t count) { return count > 0; }))
    throw internal_error("the partitions form a cycle");
}

Nodes Clusters::in_order() const {
  Nodes clusters = graph_.nodes();
  std::erase_if(clusters, [&](graft_node node) { return cluster_of_[node] != node; });
  std::ranges::sort(clusters, {}, [&](graft_node cluster) { return positions_[cluster]; });
  return clusters;
}

// Pearce and Kelly's way to keep a topological order: of what lies between the group's first and
// last position, its sources move before it and its readers after it.
bool Clusters::merge(std::span<const graft_node> nodes) {
  const auto position_of = [&](graft_node cluster) { return positions_[cluster]; };
  Nodes group;
  for (const graft_node node : nodes) group.push_back(cluster_of_[node]);
  std::ranges::sort(group, {}, position_of);
  group.erase(std::unique(group.begin(), group.end()), group.end());
  if (group.size() < 2) return true;

  const size_t first = positions_[group.front()];
  const size_t last = positions_[group.back()];
  std::optional<Nodes> readers = reach(group, Direction::readers, first, last);
  if (!readers) return false;
  size_t position = last;
  if (!readers->empty()) {
    Nodes sources = *reach(group, Direction::sources, first, last);
    std::vector<size_t> places;
    for (Nodes* moved : {&sources, &group, &*readers}) {
      std::ranges::sort(*moved, {}, position_of);
      for (const graft_node cluster : *moved) places.push_back(positions_[cluster]);
    }
    std::ranges::sort(places);
    for (size_t i = 0; i < sources.size(); ++i) positions_[sources[i]] = places[i];
    for (size_t i = 0; i < readers->size(); ++i)
      positions_[(*readers)[i]] = places[places.size() - readers->size() + i];
    position = places[sources.size()];
  }
  join(group);
  positions_[group.front()] = position;
  return true;
}

// What a path from the group reaches within those positions; nothing if one leads back into it.
std::optional<Nodes> Clusters::reach(const Nodes& group, Direction direction, size_t first,
                                     size_t last) const {
  const std::unordered_set<graft_node> inside(group.begin(), group.end());
  std::unordered_set<graft_node> seen = inside;
  Nodes found = group;
  bool comes_back = false;
  for (size_t i = 0; i < found.size() && !comes_back; ++i) {
    for_each_neighbor(found[i], direction, [&](graft_node next) {
      comes_back |= i >= group.size() && inside.contains(next);
      if (positions_[next] > first && positions_[next] < last && seen.insert(next).second)
        found.push_back(next);
    });
  }
  if (comes_back) return std::nullopt;
  return Nodes(found.begin() + std::ssize(group), found.end());
}

void Clusters::join(const Nodes& clusters) {
  const graft_node joined = clusters.front();
  for (const graft_node other : std::span(clusters).subspan(1)) {
    for (const graft_node member : std::exchange(members_[other], {})) {
      cluster_of_[member] = joined;
      members_[joined].push_back(member);
    }
  }
}

}  // namespace graft::host
