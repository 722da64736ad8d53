// Passes that spoil the graph and then throw: one inside the SDK's guard, and one across the ABI.
#include "graft/pass.hpp"

namespace {

void spoil_and_throw(graft::Graph& graph, const graft::Context& /*context*/) {
  graph.replace(graph.outputs().front(), graph.inputs().front());
  throw std::out_of_range("the shelf is empty");
}

constexpr graft_pass kUnguarded{
    .size = sizeof(graft_pass),
    .run = [](void*, const graft_call* call, graft_graph* handle) -> graft_code {
      graft::Graph graph(call, handle);
      spoil_and_throw(graph, graft::Context(call));
      return GRAFT_OK;
    }};

}  // namespace

GRAFT_PLUGIN(R"({
  "name": "thrower",
  "provides": [{"kind": "pass", "name": "throws"}, {"kind": "pass", "name": "throws-unguarded"}]
})",
             graft::pass<spoil_and_throw>("throws"),
             {GRAFT_PASS_INTERFACE, "throws-unguarded", &kUnguarded})
