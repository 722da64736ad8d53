/* An op of a plugin's own: a composite that it defines by its expansion. Passes and backends see it
 * whole, and a backend that leaves it is offered the expansion, so it runs on every target.
 *
 * The manifest states its inputs, outputs and attributes. Its name has a '.', as no op of the op
 * set does. The ONNX importer maps an operator that it lacks onto the op named DOMAIN.TYPE. */
#ifndef GRAFT_OP_H
#define GRAFT_OP_H

#include "graft/graph.h"

#define GRAFT_OP_INTERFACE "graft.op/1"

typedef struct graft_op {
  uint64_t size;
  void* data; /* Handed back to `expand`. */

  /* Adds the nodes that compute `node` to `graph`, from ops of the op set, and writes a value for
   * each of its outputs, which take their types from these. `graph` holds nothing but the node's
   * inputs, without their elements, and `node`, which edits leave as it is, has all its attributes.
   * GRAFT_INVALID_INPUT if they break the op's rules.
   *
   * It is called often, possibly on several threads at once, and has to do the same each time. */
  graft_code (*expand)(void* data, const graft_call* call, graft_graph* graph,
                       const graft_node_spec* node, graft_value* outputs, uint64_t output_count);
} graft_op;

#endif
