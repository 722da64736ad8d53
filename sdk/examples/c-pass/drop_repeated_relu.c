/* A pass in plain C: relu(relu(x)) is relu(x).
 *
 *   cc drop_repeated_relu.c $(pkg-config --cflags --libs graft-plugin) -o drop-repeated-relu.so
 *   graft opt model.onnx --plugin drop-repeated-relu.so */
#include <stdlib.h>

#include "graft/pass.h"

GRAFT_MANIFEST(
    "{\"name\": \"drop-repeated-relu\", \"version\": \"1.0\", \"abi\": [1, 1], \"op_set\": 1,"
    " \"provides\": [{\"kind\": \"pass\", \"phase\": \"canonicalize\", \"level\": 1}]}");

static int is_relu(const graft_graph_api* api, const graft_graph* graph, graft_node node,
                   graft_node_info* info) {
  info->size = sizeof *info;
  return node != GRAFT_NONE && api->describe_node(graph, node, info) == GRAFT_OK &&
         !info->is_removed && graft_str_is(info->op, "relu");
}

static graft_code drop_if_repeated(const graft_graph_api* api, graft_graph* graph,
                                   graft_node node) {
  graft_node_info outer;
  graft_node_info inner;
  graft_value_info input = {.size = sizeof input};
  if (!is_relu(api, graph, node, &outer)) return GRAFT_OK;
  const graft_code code = api->describe_value(graph, outer.inputs[0], &input);
  if (code != GRAFT_OK || !is_relu(api, graph, input.producer, &inner)) return code;
  return api->replace(graph, outer.outputs[0], outer.inputs[0]);
}

static graft_code run(void* data, const graft_call* call, graft_graph* graph) {
  const graft_graph_api* api = graft_graph_api_of(call);
  const graft_node* listed = NULL;
  uint64_t count = 0;
  (void)data;
  graft_code code = api->nodes(graph, &listed, &count);
  if (code != GRAFT_OK || count == 0) return code;

  /* The host's list lasts only until the next edit. */
  graft_node* nodes = malloc(count * sizeof *nodes);
  if (!nodes) return call->host->fail(call, GRAFT_INTERNAL, graft_str_of("out of memory"));
  memcpy(nodes, listed, count * sizeof *nodes);
  for (uint64_t i = 0; i < count && code == GRAFT_OK; ++i)
    code = drop_if_repeated(api, graph, nodes[i]);
  free(nodes);
  return code;
}

const void* graft_plugin_entry(graft_str interface_name, graft_str name) {
  static const graft_pass pass = {.size = sizeof pass, .run = run};
  const int is_ours = graft_str_is(interface_name, GRAFT_PASS_INTERFACE) &&
                      graft_str_is(name, "drop-repeated-relu");
  return is_ours ? &pass : NULL;
}
