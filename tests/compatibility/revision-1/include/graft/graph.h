/* Reading and editing a graph. docs/graph.md specifies the ops and their attributes.
 *
 * Lifetime: a graph is lent for one call. Arrays and text read from it are valid until the next
 * edit, and may be given to that. A constant's elements stay in place until the call returns.
 * Threading: reads may run in parallel; an edit needs the graph to itself. Failure: a function that
 * fails changes nothing, and `last_error` says why. The plugin may go on, or return that code.
 * Editing a const graph or passing a foreign handle gives GRAFT_INVALID_USAGE.
 *
 * Other plugins may add ops (op.h), so leave alone any node whose op you do not know. */
#ifndef GRAFT_GRAPH_H
#define GRAFT_GRAPH_H

#include "graft/graph_types.h"
#include "graft/plugin.h"

#define GRAFT_GRAPH_INTERFACE "graft.graph/1"

typedef struct graft_graph_api {
  uint64_t size;

  /* The message of this thread's latest failure, valid until its next one. */
  graft_str (*last_error)(void);

  /* The nodes, each after those that it reads from. Linear time after an edit. Fails on a cycle. */
  graft_code (*nodes)(const graft_graph* graph, const graft_node** nodes, uint64_t* count);
  const graft_value* (*inputs)(const graft_graph* graph, uint64_t* count);
  /* An output may be an input or a constant, and may be listed more than once. */
  const graft_value* (*outputs)(const graft_graph* graph, uint64_t* count);

  /* Fill in `info`, whose `size` the caller has set. Constant time. */
  graft_code (*describe_node)(const graft_graph* graph, graft_node node, graft_node_info* info);
  graft_code (*describe_value)(const graft_graph* graph, graft_value value, graft_value_info* info);
  graft_code (*describe_extent)(const graft_graph* graph, graft_extent extent,
                                graft_extent_info* info);

  /* A note that a plugin left on a node under a key "plugin.name"; empty if there is none. */
  graft_str (*get_metadata)(const graft_graph* graph, graft_node node, graft_str key);

  /* Writes the text form. Constants with more than `element_limit` elements are left out, which
   * makes the text fit for reading only; UINT64_MAX keeps them all. */
  graft_code (*print)(const graft_graph* graph, uint64_t element_limit, graft_writer writer);

  /* Nonzero if `add_node` knows the op: it is of the op set, or a plugin's. Cannot fail. */
  int32_t (*has_op)(const graft_graph* graph, graft_str op);

  /* Adds a node and infers its outputs' types. GRAFT_INVALID_INPUT if it breaks the op's schema,
   * GRAFT_UNSUPPORTED past one of the limits in docs/limits.md, or if `spec` sets a member that
   * this host does not know. */
  graft_code (*add_node)(graft_graph* graph, const graft_node_spec* spec, graft_node* node);

  /* Adds a constant of a static type, and lends its memory. Fill that in before the value is used;
   * from then on it is immutable. */
  graft_code (*add_constant)(graft_graph* graph, graft_type type, graft_value* value,
                             void** elements);

  /* Makes all readers of `old_value`, graph outputs included, read `new_value`, of the same type.
   * Nodes that this leaves unused are removed. Their sources and metadata pass to the nodes behind
   * `new_value` that have no source yet. If `new_value` is made from `old_value`, that ties a
   * cycle: to insert a node, make it from a copy of the old one, or use `set_input`. */
  graft_code (*replace)(graft_graph* graph, graft_value old_value, graft_value new_value);

  /* Makes one input of one node read another value of the same type. Removes nothing. */
  graft_code (*set_input)(graft_graph* graph, graft_node node, uint32_t index, graft_value value);

  /* Removes a node whose outputs are unused, and then the nodes that only it needed. */
  graft_code (*discard)(graft_graph* graph, graft_node node);

  graft_code (*set_metadata)(graft_graph* graph, graft_node node, graft_str key, graft_str text);

  /* Replaces a composite node by its expansion into core ops. */
  graft_code (*expand)(graft_graph* graph, graft_node node);

  /* Computes `value` on the reference backend and yields it as a constant, which replaces nothing.
   * GRAFT_UNSUPPORTED if it depends on a graph input. */
  graft_code (*evaluate)(graft_graph* graph, graft_value value, graft_value* constant);

  /* The symbol of that name, declared with these inclusive bounds if it is new. */
  graft_code (*add_symbol)(graft_graph* graph, graft_str name, int64_t min, int64_t max,
                           graft_extent* extent);

  /* Arithmetic on extents; counts as a read. Fails on overflow, a division by what may be zero, or
   * a result that is a negative number. */
  graft_code (*combine_extents)(const graft_graph* graph, graft_extent_kind kind, graft_extent left,
                                graft_extent right, graft_extent* result);

  /* Each symbol that the graph mentions, once; counts as a read. For a partition, this is the order
   * of their values in a run. */
  graft_code (*symbols)(const graft_graph* graph, const graft_extent** symbols, uint64_t* count);

  /* Makes a run fail with `reason` unless `left` stands in that relation to `right`.
   * GRAFT_INVALID_INPUT if it never does. */
  graft_code (*require)(graft_graph* graph, graft_relation relation, graft_extent left,
                        graft_extent right, graft_str reason);

  /* A new symbol, with a name made from `stem`, which each run binds to `value`, an i64 of rank 0.
   * The run fails if that is outside the bounds. */
  graft_code (*measure)(graft_graph* graph, graft_value value, graft_str stem, int64_t min,
                        int64_t max, graft_extent* extent);
} graft_graph_api;

static inline const graft_graph_api* graft_graph_api_of(const graft_call* call) {
  return (const graft_graph_api*)call->host->find_interface(graft_str_of(GRAFT_GRAPH_INTERFACE));
}

#endif
