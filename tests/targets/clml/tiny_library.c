/* An operator library with one operator, as a vendor's would begin. */
#include "clml/api/operators.h"

#include <stdlib.h>

#ifndef MAJOR_VERSION
#define MAJOR_VERSION GRAFT_CLML_MAJOR_VERSION
#endif

typedef struct relu {
  cl_command_queue queue;
  cl_kernel kernel;
  size_t count;
} relu;

static const char kSource[] =
    "kernel void relu(global const float* x, global float* y, ulong x_bytes, ulong y_bytes) {\n"
    "  const float v = x[x_bytes / 4 + get_global_id(0)];\n"
    "  y[y_bytes / 4 + get_global_id(0)] = v < 0 ? 0 : v;\n"
    "}\n";

static graft_code fail(graft_writer cause, const char* message) {
  cause.write(cause.self, graft_str_of(message));
  return GRAFT_DEVICE_ERROR;
}

static graft_code open_library(const graft_call* call, const graft_opencl_queue* queue,
                               void** instance, graft_writer cause) {
  *instance = (void*)queue;
  return GRAFT_OK;
}

static void close_library(void* instance) {}

static graft_code create_operator(void* instance, const graft_call* call,
                                  const graft_clml_description* description, void** created,
                                  uint64_t* scratch_bytes, graft_writer cause) {
  const graft_opencl_queue* queue = instance;
  cl_program program = NULL;
  const graft_code code =
      queue->build_program(queue, call, graft_str_of(kSource), graft_str_of(""), &program, cause);
  if (code != GRAFT_OK) return code;
  relu made = {queue->queue, clCreateKernel(program, "relu", NULL), 1};
  clReleaseProgram(program);
  if (!made.kernel) return fail(cause, "there is no kernel");
  for (uint64_t axis = 0; axis < description->output.rank; ++axis)
    made.count *= description->output.extents[axis];

  *created = malloc(sizeof made);
  if (!*created) {
    clReleaseKernel(made.kernel);
    return fail(cause, "out of memory");
  }
  *(relu*)*created = made;
  *scratch_bytes = 0;
  call->host->log(call, GRAFT_LOG_NOTICE, graft_str_of("the tiny library has made a relu"));
  return GRAFT_OK;
}

static void destroy_operator(void* created) {
  clReleaseKernel(((relu*)created)->kernel);
  free(created);
}

static graft_code enqueue(void* created, const graft_clml_operands* operands, graft_writer cause) {
  const relu* op = created;
  const int failed =
      clSetKernelArg(op->kernel, 0, sizeof(cl_mem), &operands->inputs[0].memory) ||
      clSetKernelArg(op->kernel, 1, sizeof(cl_mem), &operands->output.memory) ||
      clSetKernelArg(op->kernel, 2, sizeof(cl_ulong), &operands->inputs[0].offset) ||
      clSetKernelArg(op->kernel, 3, sizeof(cl_ulong), &operands->output.offset) ||
      clEnqueueNDRangeKernel(op->queue, op->kernel, 1, NULL, &op->count, NULL, 0, NULL, NULL);
  return failed ? fail(cause, "the launch failed") : GRAFT_OK;
}

const graft_clml_library* graft_clml_entry(void) {
  static const graft_clml_library kLibrary = {
      .major_version = MAJOR_VERSION,
      .operator_types = "relu",
      .open = open_library,
      .close = close_library,
      .create_operator = create_operator,
      .destroy_operator = destroy_operator,
      .enqueue = enqueue,
#ifdef IS_OF_FIRST_VERSION
      /* What happens to lie behind a shorter table. */
      .takes_strides = 1,
      .speed = {1, 1, 1},
#else
      .minor_version = GRAFT_CLML_MINOR_VERSION,
#endif
  };
  return &kLibrary;
}
