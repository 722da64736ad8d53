/* A compiled model: saving it, and running it on the caller's buffers. */
#ifndef GRAFT_EMBED_MODEL_H
#define GRAFT_EMBED_MODEL_H

#include "graft/embed/session.h"
#include "graft/runtime.h"

typedef struct graft_model graft_model;
typedef struct graft_state graft_state;

/* No run may be under way. */
GRAFT_API void graft_model_release(graft_model* model);

/* An input or an output. What it points to lives as long as the model. */
typedef struct graft_port {
  uint64_t size;
  graft_str name;
  graft_dtype dtype;
  int32_t rank;
  const int64_t* shape; /* -1 on an axis that is open. */

  /* One for each axis. An open one has the name of its dimension, or a formula such as "past +
   * seq", and inclusive bounds. A fixed one has no name, and its extent as both bounds. */
  const graft_str* dim_names;
  const int64_t* min_shape;
  const int64_t* max_shape;

  /* An input whose default was overridden. One whose default applies is no port at all. */
  int32_t has_default;
  /* An input that decides a shape. A run has to pass `bound_value`, or a tensor with NULL data. */
  int32_t is_bound;
  graft_bytes bound_value;
  /* Empty, or JSON that says what its numbers stand for, such as text or 8-bit floats.
   * docs/operators.md lists those of ONNX models. */
  graft_str meaning;
} graft_port;

/* Cannot fail. */
GRAFT_API uint64_t graft_model_input_count(const graft_model* model);
GRAFT_API uint64_t graft_model_output_count(const graft_model* model);

/* Fill in `port`, whose `size` the caller has set. */
GRAFT_API graft_code graft_model_describe_input(const graft_model* model, uint64_t index,
                                                graft_port* port);
GRAFT_API graft_code graft_model_describe_output(const graft_model* model, uint64_t index,
                                                 graft_port* port);

/* Writes an artifact. Whatever happens, `path` holds either its old content or all of the new. */
GRAFT_API graft_code graft_model_save(const graft_model* model, graft_str path);

/* Loads the runtimes and opens the devices, which the first run does otherwise. Saving needs
 * neither, so a model that is compiled for deployment may be meant for another machine. */
GRAFT_API graft_code graft_model_load(graft_model* model);

/* Gets each kernel's event in order, on the thread that runs the model. */
typedef struct graft_profiler {
  void (*record)(void* self, graft_str backend, const graft_kernel_event* event); /* NULL: none. */
  void* self;
} graft_profiler;

/* Lends the memory for an output, on the thread that runs the model. It is called once for each, as
 * soon as the shape is known. `tensor` has the type and the shape, and lasts for that call. The
 * memory has to be aligned for the elements. NULL fails the run, unless `byte_count` is zero. */
typedef struct graft_allocator {
  void* (*allocate)(void* self, uint64_t output, const graft_tensor* tensor, uint64_t byte_count);
  void* self;
} graft_allocator;

typedef struct graft_run_options {
  uint64_t size;
  /* One for each port, in order, of its type and shape. They are dense, in host memory and aligned
   * for their elements. Inputs are only read; outputs overlap nothing, unless graft_model_may_tie
   * allows it. */
  const graft_tensor* inputs;
  uint64_t input_count;
  const graft_tensor* outputs;
  uint64_t output_count;
  graft_allocator allocator; /* If it has a function, it takes the place of `outputs`. */
  graft_cancellation cancellation;
  graft_profiler profiler;
  /* NULL, or one of this model's: see state.h. The ports that it carries keep their places in the
   * lists above, but those entries are not read, and the allocator is not asked for them. */
  graft_state* state;
} graft_run_options;

/* One inference, complete when it returns. Concurrent runs share the weights. After a failure the
 * outputs hold anything, and the model can run again. GRAFT_INVALID_INPUT if an open dimension is
 * outside its range, differs between inputs, or has a value that a node cannot take. */
GRAFT_API graft_code graft_model_run(graft_model* model, const graft_run_options* options);

/* Whether a run may get one memory as that input and that output, where they have one shape. */
GRAFT_API graft_code graft_model_may_tie(graft_model* model, uint64_t input, uint64_t output,
                                         int32_t* may);

/* Measures the most fp32 GFLOP/s that a backend's hardware reaches with the model's threads.
 * GRAFT_UNSUPPORTED if the model has no such backend, or that cannot tell. */
GRAFT_API graft_code graft_model_measure_peak(graft_model* model, graft_str backend,
                                              double* gflops);

#endif
