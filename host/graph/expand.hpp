// The expansions of composite ops.
#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace graft::host {

// Replaces a composite node by core ops, which get its sources and metadata. Returns them, each
// after those that it reads from.
std::vector<graft_node> expand(Graph& graph, graft_node node);

// What a plugin's op computes from inputs of these types, as a sibling of `graph` with ops of the
// op set.
Graph define(const Graph& graph, const Operation& operation, std::span<const Type* const> inputs);
Graph define(const Graph& graph, graft_node node);

}  // namespace graft::host
