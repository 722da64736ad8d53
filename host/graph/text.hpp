// The text form, which docs/graph.md specifies.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "graph/graph.hpp"

namespace graft::host {

// Whether `content` starts like graph text, of any version.
bool is_graph_text(std::string_view content);

// Throws `invalid_input` or `unsupported` with "line 3, column 7: ...". With `output_names`, the
// graph is cut there: each names an output or a value, and the nodes and inputs that only other
// outputs need are dropped. An unknown one is GRAFT_INVALID_USAGE. `ranges` narrow those of
// symbols.
Graph parse_graph(std::string_view text, const PluginOps& plugin_ops = {},
                  std::span<const std::string> output_names = {}, const SymbolRanges& ranges = {});

// Graphs of the same structure print the same, however they were built. Constants with more than
// `element_limit` elements are left out, which makes the text fit for reading only.
void print_graph(const Graph& graph, uint64_t element_limit, graft_writer writer);
std::string to_text(const Graph& graph, uint64_t element_limit = UINT64_MAX);

// A graph on its way to another process: its text, and the constants apart. It keeps the order of
// `nodes()`, and becomes a sibling of `relative`.
struct PackedGraph {
  std::string text;
  std::vector<Constant> constants;
};
PackedGraph pack_graph(const Graph& graph);
Graph unpack_graph(const PackedGraph& packed, const Graph& relative);

}  // namespace graft::host
