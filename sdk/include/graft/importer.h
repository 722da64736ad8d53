/* An importer reads a model file into an empty graph. The host picks one by the file's content. */
#ifndef GRAFT_IMPORTER_H
#define GRAFT_IMPORTER_H

#include "graft/graph.h"

#define GRAFT_IMPORTER_INTERFACE "graft.importer/1"

/* An input as the model declares it. */
typedef struct graft_input_spec {
  uint64_t size;
  graft_str name;
  graft_dtype dtype;
  int32_t rank;               /* -1 if the model does not say. */
  const int64_t* shape;       /* -1 for a dynamic dimension. */
  const graft_str* dim_names; /* One for each axis, empty where it has no name. */
  int32_t has_default;
} graft_input_spec;

/* One import. Its functions follow the rules of graph.h, `last_error` included. */
typedef struct graft_import graft_import;
struct graft_import {
  uint64_t size;
  graft_graph* graph;
  graft_bytes content;
  /* If there are any, the model is cut there: these values become the outputs, and what only other
   * outputs need is neither imported nor refused. */
  const graft_str* output_names;
  uint64_t output_name_count;
  /* Nonzero if the caller only lists the inputs, so the importer should return once it has declared
   * them all. The graph is then thrown away, and dynamic dimensions in it are 1. */
  int32_t inputs_only;

  /* Declares the next input. The host settles its dynamic dimensions from what the caller gave,
   * makes them symbols, or fails with a message for the user. Yields GRAFT_NONE if the input has a
   * default that the caller does not override: the importer then uses that as a constant. */
  graft_code (*add_input)(graft_import* import, const graft_input_spec* spec, graft_value* value);

  graft_code (*add_output)(graft_import* import, graft_str name, graft_value value);

  /* Like the graph's `evaluate`, for a value that decides a shape: the inputs that it depends on
   * are bound to the values that the caller gave, which the compiled model then enforces.
   * GRAFT_UNSUPPORTED if one has no value or is too large to be a shape, or if a symbol matters. */
  graft_code (*evaluate_shape_operand)(graft_import* import, graft_value value,
                                       graft_value* constant);

  /* Adds a constant whose little-endian elements lie in another file. The host maps the file and
   * counts it as part of the model. GRAFT_INVALID_INPUT if `relative_path` leads out of the model's
   * folder, the file is too short, or the model came from memory. */
  graft_code (*add_external_constant)(graft_import* import, graft_type type,
                                      graft_str relative_path, uint64_t offset, graft_value* value);

  /* Control flow. The nodes, conditions and measures that are added between these two calls make up
   * a body, which may read any older value. Bodies nest. One that no node gets is dropped. */
  graft_code (*begin_body)(graft_import* import);
  graft_code (*end_body)(graft_import* import, const graft_value* results, uint64_t count,
                         uint32_t* body);

  /* The innermost body's next parameter. It has the type of `like`, with a new symbol on each axis
   * whose bit is set in `varying_axes`. */
  graft_code (*add_parameter)(graft_import* import, graft_value like, uint64_t varying_axes,
                              graft_value* value);

  /* Adds an `if` or a `loop`. The spec has no attributes, and leaves out what the bodies capture. A
   * result gets a new symbol on each axis whose extent only a run can tell. */
  graft_code (*add_control)(graft_import* import, const graft_node_spec* spec,
                            const uint32_t* bodies, uint64_t body_count, graft_node* node);

  /* Older hosts lack what follows, so test GRAFT_HAS. */

  /* Nonzero if the caller wants all open that can be, so sizes are better measured than bound. */
  int32_t opens_all;
  /* Nonzero if the model is to become a library. One of fixed shapes is then best without control
   * flow and measures, so that its sizes are constants and any backend can export it. */
  int32_t is_for_export;
  /* Says what the numbers of the input or output of that name stand for: see graft_port. */
  graft_code (*set_meaning)(graft_import* import, graft_str port, graft_str meaning);
};

/* An importer keeps no state between calls, and may be reading several files at once. */
typedef struct graft_importer {
  uint64_t size;
  void* data; /* Handed back to each function. */

  /* Nonzero if `content` is in this importer's format, even if damaged. Quick, and cannot fail. */
  int32_t (*recognizes)(void* data, graft_bytes content);

  /* GRAFT_INVALID_INPUT for a malformed model, GRAFT_UNSUPPORTED for a valid one that it cannot
   * express. The host puts the file's name before the message. */
  graft_code (*read)(void* data, const graft_call* call, graft_import* import);

  /* Optional, for a file that no importer recognises. If people take it for this format, a message
   * that says what it is instead, and lasts as long as the plugin. Otherwise empty. Cannot fail. */
  graft_str (*explain)(void* data, graft_bytes content);
} graft_importer;

#endif
