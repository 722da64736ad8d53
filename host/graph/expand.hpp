// The expansions of composite ops.
#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace graft::host {

// Replaces a composite node by core ops, which get its sources and metadata. Returns them, each
// after those that it reads from; the last one has the result.
std::vector<graft_node> expand(Graph& graph, graft_node node);

}  // namespace graft::host
