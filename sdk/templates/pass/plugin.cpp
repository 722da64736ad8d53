// A pass edits the graph. If it throws or leaves an invalid graph, the host undoes its edits.
#include "graft/pass.hpp"

namespace {

// relu(relu(x)) is relu(x).
void drop_repeated_relu(graft::Graph& graph, const graft::Context& context) {
  for (const graft::Node node : graph.nodes("relu")) {
    if (!node.input(0).is_produced_by("relu")) continue;
    context.log(GRAFT_LOG_INFO, "dropping ", node.sources());
    graph.replace(node.output(), node.input(0));
  }
}

}  // namespace

GRAFT_PLUGIN(R"({
  "name": "my-plugin",
  "version": "0.1.0",
  "description": "Drops a relu that follows another",
  "symbolic_extents": true,
  "provides": [{"kind": "pass", "phase": "canonicalize", "level": 1}]
})",
             graft::pass<drop_repeated_relu>("my-plugin"))
