#include "partition/selection.hpp"

#include <algorithm>
#include <numeric>

#include "graph/expand.hpp"

namespace graft::host {
namespace {

using Direction = Clusters::Direction;

// Composites that stand or fall together, since the backend claimed a group that spans them.
class Bundles {
 public:
  explicit Bundles(size_t count) : parents_(count) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  size_t find(size_t index) {
    while (parents_[index] != index) index = parents_[index] = parents_[parents_[index]];
    return index;
  }
  void join(size_t a, size_t b) { parents_[find(a)] = find(b); }

 private:
  std::vector<size_t> parents_;
};

// The backend is asked about a copy of the graph, in which all of `composites` are expanded.
void offer_expansions(const Backend& backend, const Graph& graph, const Nodes& composites,
                      Clusters& clusters, Selection& selection) {
  Graph trial = graph;
  std::unordered_map<graft_node, size_t> composite_of;
  for (size_t i = 0; i < composites.size(); ++i) {
    for (const graft_node part : expand(trial, composites[i])) composite_of[part] = i;
  }
  Nodes parts = trial.nodes();
  std::erase_if(parts, [&](graft_node node) { return !composite_of.contains(node); });
  Clusters groups(trial, {});
  const Claims claims = backend->offer(trial, parts, groups, /*is_expansion=*/true);

  Bundles bundles(composites.size());
  for (const graft_node part : parts)
    bundles.join(composite_of[part], composite_of[groups.cluster_of(part)]);
  std::vector<Nodes> members(composites.size());
  for (size_t i = 0; i < composites.size(); ++i) members[bundles.find(i)].push_back(composites[i]);

  std::vector<std::string> obstacles(composites.size());
  for (const graft_node part : parts) {
    std::string& obstacle = obstacles[bundles.find(composite_of[part])];
    if (!claims.is_claimed[part] && obstacle.empty())
      obstacle =
          concat("its expansion needs ", trial.node(part).op(), ": ", claims.reason_for(part));
  }
  for (size_t i = 0; i < composites.size(); ++i) {
    if (obstacles[i].empty() && !clusters.merge(members[i]))
      obstacles[i] = "its expansion was claimed in a group that would form a cycle";
    for (const graft_node composite : members[i]) {
      selection.claims.is_claimed[composite] = obstacles[i].empty();
      selection.needs_expansion[composite] = obstacles[i].empty();
      std::string& reason = selection.claims.reasons[composite];
      reason += concat(reason.empty() ? "" : "; ", obstacles[i]);
    }
  }
}

// A cluster's stage is the most times that a path to it leaves the backend. No path can leave a
// stage and come back to it, and no fewer partitions would do.
std::vector<Nodes> group_by_stage(const Graph& graph, const Clusters& clusters,
                                  const std::vector<bool>& is_claimed) {
  const Nodes order = clusters.in_order();
  std::vector<size_t> stages(graph.node_id_limit());
  std::vector<bool> reads_inputs(graph.node_id_limit());
  for (const graft_value input : graph.inputs()) {
    for (const graft_node user : graph.value(input).users)
      reads_inputs[clusters.cluster_of(user)] = true;
  }
  for (const graft_node cluster : order) {
    clusters.for_each_neighbor(cluster, Direction::sources, [&](graft_node source) {
      const bool leaves = is_claimed[source] && !is_claimed[cluster];
      stages[cluster] = std::max(stages[cluster], stages[source] + leaves);
      if (reads_inputs[source]) reads_inputs[cluster] = true;
    });
  }
  // What comes from constants alone, such as dequantised weights, joins its first reader.
  for (auto cluster = order.rbegin(); cluster != order.rend(); ++cluster) {
    if (!is_claimed[*cluster] || reads_inputs[*cluster]) continue;
    size_t latest = SIZE_MAX;
    clusters.for_each_neighbor(*cluster, Direction::readers, [&](graft_node reader) {
      latest = std::min(latest, stages[reader] - !is_claimed[reader]);
    });
    if (latest != SIZE_MAX) stages[*cluster] = latest;
  }

  std::vector<Nodes> partitions;
  for (const graft_node node : graph.nodes()) {
    if (!is_claimed[node]) continue;
    const size_t stage = stages[clusters.cluster_of(node)];
    if (stage >= partitions.size()) partitions.resize(stage + 1);
    partitions[stage].push_back(node);
  }
  std::erase_if(partitions, [](const Nodes& nodes) { return nodes.empty(); });
  return partitions;
}

// Whether all its groups have a cost, and do less work than is lost where they meet `others`.
bool is_island(const Nodes& partition, const Clusters& clusters, const Claims& own,
               const Claims& others) {
  double gain = 0;
  size_t priced = 0;
  for (const graft_node node : partition) {
    if (!others.is_claimed[node]) return false;
    if (!own.costs.contains(node)) continue;
    bool borders = false;
    const auto meet = [&](graft_node at) { borders |= others.is_claimed[at] > own.is_claimed[at]; };
    for (const Direction direction : {Direction::sources, Direction::readers})
      clusters.for_each_neighbor(clusters.cluster_of(node), direction, meet);
    gain += 1.0 * own.costs.at(node).at(0) - 1.0 * borders * own.costs.at(node).at(1);
    priced += clusters.members(clusters.cluster_of(node)).size();
  }
  return gain < 0 && priced >= partition.size();
}

}  // namespace

Selection select_nodes(const Backend& backend, const Graph& graph, const Nodes& all,
                       const std::vector<Nodes>& settled, const Backend* next) {
  const std::vector<bool> none(graph.node_id_limit());
  Selection selection{{none}, none};
  Claims& claims = selection.claims;
  Nodes offered = all;
  if (!backend.codegen().plugin().manifest().takes_symbolic_extents)
    std::erase_if(offered, [&](graft_node node) { return graph.is_symbolic(node); });
  Clusters clusters(graph, settled);
  if (!offered.empty()) claims = backend->offer(graph, offered, clusters, /*is_expansion=*/false);
  for (const graft_node node : offered.size() < all.size() ? all : Nodes()) {
    if (graph.is_symbolic(node)) claims.reasons[node] = "it takes only fixed shapes";
  }
  std::erase_if(offered, [&](graft_node node) {
    return claims.is_claimed[node] || !graph.node(node).operation->is_composite();
  });
  if (!offered.empty()) offer_expansions(backend, graph, offered, clusters, selection);
  selection.partitions = group_by_stage(graph, clusters, claims.is_claimed);
  if (claims.costs.empty() || !next || next->name() == kReferenceBackend) return selection;

  Claims others;
  try {
    others = select_nodes(*next, graph, all, settled).claims;
  } catch (const Error&) {
    return selection;  // The failure is reported when that backend has its turn.
  }
  std::erase_if(selection.partitions, [&, own = claims](const Nodes& partition) {
    if (!is_island(partition, clusters, own, others)) return false;
    for (const graft_node node : partition) {
      claims.is_claimed[node] = false;
      claims.reasons[node] = "its partition would do less work than its borders cost";
    }
    return true;
  });
  return selection;
}

}  // namespace graft::host
