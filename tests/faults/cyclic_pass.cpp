// A pass that reports success, and leaves a node that reads its own result.
#include "graft/pass.hpp"

namespace {

void tie_a_knot(graft::Graph& graph, const graft::Context& /*context*/) {
  const graft::Value result = graph.outputs().front();
  graph.set_input(result.producer(), 0, result);
}

}  // namespace

GRAFT_PLUGIN(R"({"name": "cyclic", "provides": [{"kind": "pass"}]})",
             graft::pass<tie_a_knot>("cyclic"))
