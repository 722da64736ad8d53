// Notes the convolutions that a backend has to compute as they are written. Winograd's algorithm
// would turn their exact zeros and whole numbers into noise.
#include "graft/pass.hpp"
#include "support/exactness.hpp"

namespace graft::passes {
namespace {

// Constant folding may be off, and a backend reads weights through views by itself.
bool has_unread_weights(Node conv) {
  const Node view = conv.input(1).producer();
  return view &&
         (view.is("reshape") || view.is("transpose") || view.is("slice") || view.is("broadcast"));
}

void mark_exact_convolutions(Graph& graph, const Context& /*context*/) {
  const DecisiveValues decisive(graph);
  for (const Node conv : graph.nodes("conv")) {
    if (!is_float(conv.output().dtype()) || !conv.metadata("exact").empty()) continue;
    if (decisive.contains(conv.output()) || has_hand_made_weights(conv) || has_unread_weights(conv))
      graph.set_metadata(conv, "exact", "true");
  }
}

}  // namespace
}  // namespace graft::passes

GRAFT_PLUGIN(R"({
  "name": "mark-exact-convolutions", "version": "0.1.0", "abi": [1, 1], "op_set": 1,
  "symbolic_extents": true,
  "description": "Keeps Winograd's algorithm from masks, counts and hand-made filters",
  "provides": [{"kind": "pass", "name": "mark-exact-convolutions",
                "phase": "cleanup", "level": 3}]
})",
             graft::pass<graft::passes::mark_exact_convolutions>("mark-exact-convolutions"))
