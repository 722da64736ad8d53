// Removes the nodes that no output needs. It runs first, since a dead reader makes a value look
// shared, and replacing a value leaves nothing dead behind.
#include "graft/pass.hpp"

namespace graft::passes {
namespace {

void eliminate_dead_code(Graph& graph, const Context& /*context*/) {
  for (const Node node : graph.nodes()) {
    if (std::ranges::none_of(node.outputs(), &Value::is_used)) graph.discard(node);
  }
}

}  // namespace
}  // namespace graft::passes

GRAFT_PLUGIN(R"({
  "name": "eliminate-dead-code", "version": "0.1.0", "abi": [1, 1], "op_set": 1,
  "symbolic_extents": true,
  "description": "Removes nodes that no output needs",
  "provides": [{"kind": "pass", "name": "eliminate-dead-code",
                "phase": "canonicalize", "level": 1}]
})",
             graft::pass<graft::passes::eliminate_dead_code>("eliminate-dead-code"))
