/* What the `opencl` device offers to the runtimes that name it in their manifest.
 *
 * Its buffers are `cl_mem`: that is the `data` of a tensor in GRAFT_MEMORY_DEVICE, and NULL if the
 * tensor is empty. */
#ifndef GRAFT_OPENCL_QUEUE_H
#define GRAFT_OPENCL_QUEUE_H

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>

#include "graft/plugin.h"

#define GRAFT_OPENCL_QUEUE_INTERFACE "opencl.queue/1"

/* The handles belong to the device, and live until it closes. Any thread may use them. */
typedef struct graft_opencl_queue graft_opencl_queue;
struct graft_opencl_queue {
  uint64_t size;
  void* self;
  cl_device_id device;
  cl_context context;
  cl_command_queue queue; /* In order, with profiling enabled. */

  /* Builds OpenCL C for the device, or takes its binary from the cache. The caller releases
   * `*program`. A failure's cause goes to `cause`: for GRAFT_BUILD_ERROR, with the build log. */
  graft_code (*build_program)(const graft_opencl_queue* queue, const graft_call* call,
                              graft_str source, graft_str options, cl_program* program,
                              graft_writer cause);
};

#endif
