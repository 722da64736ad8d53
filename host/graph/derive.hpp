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
Subgraph extract(const Graph& graph, std::span<const graft_node> nodes,
                 bool constants_are_inputs = false);

// All that `values` need, with them as its outputs. Its inputs are the graph inputs that they
// depend on, under the same names.
Subgraph extract_cone(const Graph& graph, std::span<const graft_value> values);

// How far a graph had grown at some time.
struct Mark {
  explicit Mark(const Graph& graph)
      : node(static_cast<graft_node>(graph.node_id_limit())),
        conditions(graph.conditions().size()),
        measures(graph.measures().size()) {}

  graft_node node;
  size_t conditions;
  size_t measures;
};

// What was added since the mark, as far as `results` need it. Its inputs are the `parameters`, and
// then the older values that it reads.
Subgraph extract_body(const Graph& graph, const Mark& since,
                      std::span<const graft_value> parameters,
                      std::span<const graft_value> results);

// A whole model with these outputs. Unlike a part, it keeps its measures and conditions.
Graph cut_graph(const Graph& graph, std::span<const std::string> names,
                std::span<const graft_value> values);

// Adds the nodes of `part`, a sibling, to `graph`, with `inputs` for its inputs. Yields its
// outputs.
std::vector<graft_value> inline_graph(Graph& graph, const Graph& part,
                                      std::span<const graft_value> inputs);

// No backend has to compute a tensor without elements, or one that nothing needs.
void remove_needless_work(Graph& graph);

// Copies each output that is an input, a constant or another output.
void give_each_output_a_node(Graph& graph);

// Throws `unsupported` if a cone has symbols or control flow, which only a run can settle.
void require_fixed(const Graph& cone);

// Computes a value with the graph's evaluator. Throws `unsupported` if it depends on an input or a
// symbol.
Constant evaluate(const Graph& graph, graft_value value);

// The graph with extents in the place of these symbols, and its types inferred again. Other names
// are ignored. Throws `invalid_input` on a number outside its symbol's range.
Graph bind_symbols(const Graph& graph, const SymbolValues& values);

}  // namespace graft::host
