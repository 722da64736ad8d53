// Graphs made from other graphs. They share the constants.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.hpp"

namespace graft::host {

struct Subgraph {
  Graph graph;
  // The values of the whole graph that the part's inputs and outputs stand for, in order.
  std::vector<graft_value> inputs;
  std::vector<graft_value> outputs;
};

// `nodes`, each after those that it reads from, as a graph. Its inputs are what they read from
// elsewhere, but for constants. Its outputs are their results that other nodes read or that are
// graph outputs, each once. Takes time linear in the part, not in the whole.
Subgraph extract(const Graph& graph, std::span<const graft_node> nodes);

// All that `values` need, with them as its outputs. Its inputs are the graph inputs that they
// depend on, under the same names.
Subgraph extract_cone(const Graph& graph, std::span<const graft_value> values);

// Computes a value with the graph's evaluator. Throws `unsupported` if it depends on an input or a
// symbol.
Constant evaluate(const Graph& graph, graft_value value);

// The graph with numbers in the place of these symbols, and its types inferred again. Other names
// are ignored. Throws `invalid_input` on a number outside its symbol's range.
Graph bind_symbols(const Graph& graph, const SymbolValues& values);

}  // namespace graft::host
