// Finding out which nodes one backend takes, and how they group into partitions.
#pragma once

#include "partition/backend.hpp"

namespace graft::host {

struct Selection {
  Claims claims;
  std::vector<bool> needs_expansion;  // By node: a composite that is taken as its expansion.
  std::vector<Nodes> partitions;      // As few as there can be without a cycle.
};

// Offers the nodes, and then the expansions of the composites that are left. The graph stays as it
// is, so the next backend sees those composites whole. `settled` are the partitions made so far.
// Islands that do not pay are left to `next`.
Selection select_nodes(const Backend& backend, const Graph& graph, const Nodes& all,
                       const std::vector<Nodes>& settled, const Backend* next = nullptr);

}  // namespace graft::host
