// A graph in Graphviz's DOT language.
#pragma once

#include "partition/backend.hpp"

namespace graft::host {

// Each node has the colour of the backend that claims it. Constants are listed in their readers.
std::string draw_graph(const Graph& graph, const std::list<Backend>& backends);

}  // namespace graft::host
