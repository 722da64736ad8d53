// An instrument watches the passes, and may veto them. It is made when a context that lists it is
// pushed, as by `--instrument my-plugin`.
#include "graft/instrument.hpp"

namespace {

int count_nodes(const graft::Graph& graph) {
  int count = 0;
  for ([[maybe_unused]] const graft::Node node : graph.nodes()) ++count;
  return count;
}

class NodeCounter : public graft::Instrument {
 public:
  void before_pass(const graft::PassEvent& event, const graft::Context& /*context*/) override {
    before_ = count_nodes(event.graph);
  }

  void after_pass(const graft::PassEvent& event, const graft::Context& context) override {
    const int after = count_nodes(event.graph);
    if (after != before_ || context.get_bool("my-plugin.all"))
      context.log(GRAFT_LOG_OUTPUT, event.pass, ": ", before_, " -> ", after, " nodes\n");
  }

 private:
  int before_ = 0;
};

}  // namespace

GRAFT_PLUGIN(R"({
  "name": "my-plugin",
  "version": "0.1.0",
  "description": "Says how each pass changes the number of nodes",
  "symbolic_extents": true,
  "provides": [{"kind": "instrument"}],
  "config": [{"key": "my-plugin.all", "default": false, "help": "Also list those that do not"}]
})",
             graft::instrument<NodeCounter>("my-plugin"))
