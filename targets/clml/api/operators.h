/* An operator library: ready-made operators on an OpenCL queue, which the `clml` runtime loads by
 * the config key `clml.library`. A vendor's library goes behind this interface. docs/clml.md lists
 * the operators with their attributes and parameters, and the limits that the runtime keeps to.
 *
 * Tensors are dense, row-major `float`. A function that fails returns a code and writes its message
 * to `cause`. An instance and its operators get one call at a time. The library is never unloaded.
 */
#ifndef GRAFT_CLML_OPERATORS_H
#define GRAFT_CLML_OPERATORS_H

#include "opencl/api/queue.h"

/* A library serves a runtime of the same major version whose minor version is not above its own. */
#define GRAFT_CLML_MAJOR_VERSION 1
#define GRAFT_CLML_MINOR_VERSION 0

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

typedef struct graft_clml_description {
  uint64_t size;
  graft_str type; /* One of the library's `operator_types`. */
  const graft_clml_shape* inputs;
  uint64_t input_count;
  graft_clml_shape output;
  const graft_clml_attribute* attributes;
  uint64_t attribute_count;
  const graft_clml_parameter* parameters;
  uint64_t parameter_count;
} graft_clml_description;

typedef struct graft_clml_buffer {
  cl_mem memory;
  uint64_t offset; /* In bytes. */
} graft_clml_buffer;

/* The output and the scratch memory overlap nothing. Both hold anything to begin with. */
typedef struct graft_clml_operands {
  uint64_t size;
  const graft_clml_buffer* inputs;
  graft_clml_buffer output;
  cl_mem scratch; /* NULL if the operator asked for none. */
} graft_clml_operands;

typedef struct graft_clml_library {
  /* These two come first in every version. */
  uint32_t major_version;
  uint32_t minor_version;

  /* The operators that it has, separated by spaces. Nodes that need others are not offloaded. */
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
} graft_clml_library;

/* The one symbol that a library exports. The table lives as long as the process. */
#define GRAFT_CLML_ENTRY_SYMBOL "graft_clml_entry"
GRAFT_EXTERN_C GRAFT_VISIBLE const graft_clml_library* graft_clml_entry(void);

#endif
