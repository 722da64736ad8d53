/* From a file to a model. All of this works under the calling thread's PassContext. */
#ifndef GRAFT_EMBED_COMPILE_H
#define GRAFT_EMBED_COMPILE_H

#include "graft/embed/model.h"
#include "graft/importer.h"

/* A model as it is stored: a format that an importer reads, graph text or an artifact. */
typedef struct graft_source graft_source;

/* Both tell the format from the content. GRAFT_INVALID_INPUT if it is none that the session reads.
 * An artifact is native code, so they refuse one unless it is a file whose name ends in ".graft".
 * A file is read here, and its external data by the first compile; what becomes of them later does
 * not matter, unless the context sets `map_files`. Memory is borrowed until the source is released;
 * `name` stands for it in messages. */
GRAFT_API graft_code graft_source_open_file(graft_session* session, graft_str path,
                                            graft_source** source);
GRAFT_API graft_code graft_source_open_memory(graft_session* session, graft_bytes content,
                                              graft_str name, graft_source** source);

/* These take an artifact under any name, and nothing else. The memory is copied. */
GRAFT_API graft_code graft_source_load_file(graft_session* session, graft_str path,
                                            graft_source** source);
GRAFT_API graft_code graft_source_load_memory(graft_session* session, graft_bytes content,
                                              graft_str name, graft_source** source);

/* Gives the content of the file that the model's external data calls `name`, as a model from memory
 * needs. It is borrowed until the source is released. */
GRAFT_API graft_code graft_source_lend_file(graft_source* source, graft_str name,
                                            graft_bytes content);

GRAFT_API void graft_source_release(graft_source* source);

/* Nonzero if it is compiled already. Cannot fail. */
GRAFT_API int32_t graft_source_is_artifact(const graft_source* source);

/* Those without a name go, in order, to the inputs that are not named and have no default. */
typedef struct graft_named_shape {
  graft_str name; /* An input's; or a dynamic dimension's, with a shape of one number. */
  const int64_t* shape;
  uint64_t rank;
} graft_named_shape;

typedef struct graft_named_tensor {
  graft_str name;
  graft_tensor tensor; /* In host memory. */
} graft_named_tensor;

/* A dynamic dimension that stays open, with its inclusive range. One without a name in the model is
 * called INPUT:AXIS, as in "image:0". A `max` of -1 asks for the default range: the one that graph
 * text declares, or else 0 to GRAFT_DEFAULT_MAX_DIMENSION. */
typedef struct graft_dimension {
  graft_str name;
  int64_t min, max;
} graft_dimension;

#define GRAFT_DEFAULT_MAX_DIMENSION 2147483647

/* NULL stands for options that are all zero. */
typedef struct graft_compile_options {
  uint64_t size;

  /* Both settle dynamic dimensions, and override an input's default. An example's elements are read
   * only if the input decides a shape, or to verify or tune. For an artifact, both are checked
   * against its inputs. */
  const graft_named_shape* shapes;
  uint64_t shape_count;
  const graft_named_tensor* examples;
  uint64_t example_count;

  /* Shapes and examples do not settle these, and have to lie in their ranges. */
  const graft_dimension* dimensions;
  uint64_t dimension_count;

  /* Nonzero: all other dynamic dimensions stay open too, with the default range, unless `shapes`
   * settles them. */
  int32_t opens_all_dimensions;

  /* If there are any, the model is cut there. A node's name stands for its first result. */
  const graft_str* output_names;
  uint64_t output_name_count;

  /* The path of a tuning database to apply, or empty. GRAFT_INVALID_INPUT if it is no such file. */
  graft_str database;

  /* Zero: the model is meant to run here, so the compile opens the target's devices and passes over
   * a backend that cannot run. Otherwise it is meant to be saved, and needs no device. */
  int32_t is_for_deployment;

  graft_cancellation cancellation;

  /* If it has a function, it gets the report as JSON, also on failure. Bypasses the cache. */
  graft_writer report;

  /* Nonzero: the source serves no other call, now or later, so its copy of the files is freed as
   * soon as they are imported. A later call fails with GRAFT_INVALID_USAGE. */
  int64_t consumes_source;
} graft_compile_options;

/* Calls `visit` for each input as the model declares it, in order, without compiling. Of the
 * options, only the cut and the cancellation count. */
GRAFT_API graft_code
graft_source_visit_inputs(graft_source* source, const graft_compile_options* options,
                          void (*visit)(void* self, const graft_input_spec* input), void* self);

/* Compiles the source, or reads it if it is an artifact. The model keeps the context's settings. */
GRAFT_API graft_code graft_source_compile(graft_source* source,
                                          const graft_compile_options* options,
                                          graft_model** model);

/* Writes the graph's text form after the passes. If `passes` is NULL they are the target's;
 * otherwise just those, in that order and after their prerequisites, as if they were required.
 * Constants with more than `element_limit` elements are left out; UINT64_MAX keeps them all. */
GRAFT_API graft_code graft_source_optimize(graft_source* source,
                                           const graft_compile_options* options,
                                           const graft_str* passes, uint64_t pass_count,
                                           uint64_t element_limit, graft_writer text);

/* Writes the same graph in Graphviz's DOT language, with each node in the colour of the backend
 * that claims it. Compiles nothing. */
GRAFT_API graft_code graft_source_draw(graft_source* source, const graft_compile_options* options,
                                       const graft_str* passes, uint64_t pass_count,
                                       graft_writer dot);

/* Compiles the source into a library that runs without Graft, and then calls `take` for each of its
 * files. `name` is a C identifier, and starts the library's symbols. GRAFT_UNSUPPORTED unless
 * one backend takes all nodes, and can export such a model. */
GRAFT_API graft_code
graft_source_export(graft_source* source, const graft_compile_options* options, graft_str name,
                    void (*take)(void* self, graft_str file_name, graft_bytes content), void* self);

#endif
