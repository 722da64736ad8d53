/* An operator library: ready-made operators on an OpenCL queue, which the `clml` runtime loads by
 * the config key `clml.library`. A vendor's library goes behind this interface. docs/clml.md lists
 * the operators with their attributes and parameters, and the limits that the runtime keeps to.
 *
 * Tensors are `float`, and dense and row-major unless the library takes strides. A function that
 * fails returns a code and writes its message to `cause`. An instance and its operators get one
 * call at a time. The library is never unloaded.
 */
#ifndef GRAFT_CLML_OPERATORS_H
#define GRAFT_CLML_OPERATORS_H

#include "opencl/api/queue.h"

/* A library serves any runtime of the same major version. A minor version only appends members. */
#define GRAFT_CLML_MAJOR_VERSION 1
#define GRAFT_CLML_MINOR_VERSION 1

typedef struct graft_clml_shape {
  const int64_t* extents;
  uint64_t rank;
} graft_clml_shape;

typedef struct graft_clml_attribute {
  graft_str name;
  const double* values;
  uint64_t count;
} graft_clml_attribute;

/* A constant that belongs to the operator, such as its weights. The library keeps a copy in
 * whatever form suits it. */
typedef struct graft_clml_parameter {
  graft_str name;
  graft_clml_shape shape;
  const float* elements;
} graft_clml_parameter;

typedef struct graft_clml_description graft_clml_description;
struct graft_clml_description {
  uint64_t size;
  graft_str type; /* One of the library's `operator_types`. */
  const graft_clml_shape* inputs;
  uint64_t input_count;
  graft_clml_shape output;
  const graft_clml_attribute* attributes;
  uint64_t attribute_count;
  const graft_clml_parameter* parameters;
  uint64_t parameter_count;

  /* For a library that takes strides: those of each input and of the output, in elements. None is
   * negative. An input may have any. The output is contiguous along the channels of an image, along
   * the `axis` of a softmax or a batch norm, and along the last axis of `dense` or a layer norm,
   * and its other axes, in order, are evenly spaced. Other outputs may have any strides. */
  const int64_t* const* input_strides;
  const int64_t* output_strides;

  /* For a library that lists "+producer", or NULL: the `conv2d` that yields this operator's input,
   * which has no memory. The operands' inputs are then the producer's. */
  const graft_clml_description* producer;
};

typedef struct graft_clml_buffer {
  cl_mem memory;
  uint64_t offset; /* In bytes. */
} graft_clml_buffer;

/* No element of the output or of the scratch memory is also another operand's. Both hold anything
 * to begin with. */
typedef struct graft_clml_operands {
  uint64_t size;
  const graft_clml_buffer* inputs;
  graft_clml_buffer output;
  cl_mem scratch; /* NULL if the operator asked for none. */
} graft_clml_operands;

/* Roughly what the devices that a library is made for reach. All are positive, or all 0. */
typedef struct graft_clml_speed {
  double flops_per_second;
  double bytes_per_second;
  double launch_seconds;
} graft_clml_speed;

typedef struct graft_clml_library {
  /* These two come first in every version. */
  uint32_t major_version;
  uint32_t minor_version;

  /* The operators that it has, separated by spaces. Nodes that need others are not offloaded.
   * Words that start with '+' name what its operators can take in, as docs/clml.md lists them. */
  const char* operator_types;

  /* Fails if the library cannot work on this device. It should be quick, as it also serves as a
   * probe. `queue` outlives the instance, and `close` follows the destruction of its operators. */
  graft_code (*open)(const graft_call* call, const graft_opencl_queue* queue, void** instance,
                     graft_writer cause);
  void (*close)(void* instance);

  /* Does all that can be done ahead of running: building kernels, packing and uploading parameters.
   * An operator is destroyed only after its work has finished. */
  graft_code (*create_operator)(void* instance, const graft_call* call,
                                const graft_clml_description* description, void** created,
                                uint64_t* scratch_bytes, graft_writer cause);
  void (*destroy_operator)(void* created);

  /* Puts the operator's work on the queue. It neither waits nor allocates device memory. The
   * buffers may differ from call to call. */
  graft_code (*enqueue)(void* created, const graft_clml_operands* operands, graft_writer cause);

  /* From minor version 1 on. */

  /* Nonzero if its tensors may have strides. It then needs the operator `copy`, and none for
   * `reshape`, `transpose`, `slice` or `concat`, which the runtime makes of views and copies. */
  int64_t takes_strides;
  /* With this, a few nodes whose work would not pay for their borders are not offloaded. */
  graft_clml_speed speed;
} graft_clml_library;

/* The one symbol that a library exports. The table lives as long as the process. */
#define GRAFT_CLML_ENTRY_SYMBOL "graft_clml_entry"
GRAFT_EXTERN_C GRAFT_VISIBLE const graft_clml_library* graft_clml_entry(void);

#endif
