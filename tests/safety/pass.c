/* A pass that does ACTION to the graph's one node, the product of an input and `constant`. */
#include "graft/pass.h"
#include "graft/graph.h"
#include "graft/plugin.h"

GRAFT_MANIFEST(
    "{\"name\": \"meddler\", \"provides\": [{\"kind\": \"pass\", \"phase\": \"cleanup\"}]}");

const char* linked_op(void);

static graft_code change_op(const graft_graph_api* api, graft_graph* graph, graft_node_info old,
                            const char* op) {
  const graft_value inputs[] = {old.inputs[0], old.inputs[1]};
  const graft_value output = old.outputs[0];
  const graft_node_spec spec = {sizeof spec, graft_str_of(op), inputs, 2};
  graft_node added = GRAFT_NONE;
  api->add_node(graph, &spec, &added);
  api->describe_node(graph, added, &old);
  return api->replace(graph, output, old.outputs[0]);
}

static graft_code run(void* data, const graft_call* call, graft_graph* graph) {
  const graft_graph_api* api = graft_graph_api_of(call);
  const graft_node* nodes = NULL;
  uint64_t count = 0;
  graft_node_info node = {.size = sizeof node};
  graft_value_info constant = {.size = sizeof constant};
  (void)data;
  if (api->nodes(graph, &nodes, &count) != GRAFT_OK || count != 1) return GRAFT_OK;
  api->describe_node(graph, nodes[0], &node);
  if (!graft_str_is(node.op, "mul")) return GRAFT_OK;
  api->describe_value(graph, node.inputs[1], &constant);
  if (!constant.data.data) return GRAFT_OK;
  ACTION;
  return GRAFT_OK;
}

const void* graft_plugin_entry(graft_str interface_name, graft_str name) {
  static const graft_pass kPass = {.size = sizeof kPass, .run = run};
  (void)name;
  return graft_str_is(interface_name, GRAFT_PASS_INTERFACE) ? &kPass : NULL;
}
