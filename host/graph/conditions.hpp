// What a graph with symbols leaves for a run to settle.
#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace graft::host {

// The rules of the needed nodes that hold for only some values of the symbols.
std::vector<Condition> conditions_of_nodes(const Graph& graph);

// That no tensor passes the limit on its size.
std::vector<Condition> conditions_on_sizes(const Graph& graph);

// For each node, how many times in a row a run has to stop and measure symbols before it can be
// computed. Throws `invalid_input` if a symbol is measured from a value that needs it.
std::vector<size_t> rounds_of_nodes(const Graph& graph);

// Where a condition equates an input's symbol with another extent, puts that in its place, so that
// passes and backends see that shapes agree. Returns those conditions, which a run still has to
// check of the inputs as they were declared.
std::vector<Condition> merge_equal_symbols(Graph& graph);

}  // namespace graft::host
