/* A runtime is the running half of a backend. It lives in a library apart from its codegen where
 * that keeps a compiler out of deployments. Any thread may call any function, and each states what
 * may overlap it. */
#ifndef GRAFT_RUNTIME_H
#define GRAFT_RUNTIME_H

#include "graft/device.h"
#include "graft/threads.h"

#define GRAFT_RUNTIME_INTERFACE "graft.runtime/1"

typedef struct graft_section {
  graft_str name;
  graft_bytes bytes; /* Aligned, read-only, and in place until `unload`: use it without copying. */
} graft_section;

typedef struct graft_payload {
  uint64_t size;
  uint64_t version; /* The codegen's `payload_version`. */
  const graft_section* sections;
  uint64_t section_count;
  uint64_t thread_count; /* The largest team that a run can get. */
  /* The device that the manifest names, open until `unload`; NULL for a runtime in host memory. */
  const graft_device* device;
  void* device_instance;
} graft_payload;

/* One execution of one kernel. */
typedef struct graft_kernel_event {
  uint64_t size;
  graft_str name;
  graft_str sources; /* The model's nodes that it computes, joined by ", " for people. */
  uint64_t start_ns; /* On CLOCK_MONOTONIC. */
  uint64_t duration_ns;
  uint64_t flops; /* Of the plain algorithm, with a multiply-add as two. */
  uint64_t bytes; /* Of all tensors read and written, each counted once. */
  /* The hardware's peak in this kernel's arithmetic, such as products of bytes, is so many times
   * its fp32 peak. 0 counts as 1. */
  uint64_t peak_multiple;
  /* Of the duration, how long the mean thread waited for others. 0 if that is not known. */
  uint64_t idle_ns;
} graft_kernel_event;

typedef struct graft_run graft_run;
struct graft_run {
  uint64_t size;
  /* Dense and aligned for their elements. Inputs are read-only; outputs overlap nothing, unless
   * `may_tie` has allowed it. */
  const graft_tensor* inputs;
  uint64_t input_count;
  const graft_tensor* outputs;
  uint64_t output_count;

  /* The values of the partition's symbols, in the order that the graph's `symbols` listed them. The
   * tensors have the shapes that follow, and the host has checked the rules of every op for them.
   * Any extent may be 0, but not all outputs are empty. An empty tensor on a device has no data. */
  const int64_t* symbols;
  uint64_t symbol_count;

  const graft_threads* threads;

  /* NULL unless the caller wants a profile. Call it in order, from `run` or `conclude`.
   * Threads: only the one that made that call. */
  void (*record_kernel)(const graft_run* run, const graft_kernel_event* event);
};

typedef struct graft_runtime {
  uint64_t size;
  void* data; /* Handed back to `probe` and `load`. */

  /* Optional. Fails unless the runtime can work on this machine, with a message that says what is
   * missing, such as a vendor's library. A compile that is meant to run here then passes over the
   * backend, unless the code is GRAFT_INVALID_USAGE. Also called before a model's first `load`. The
   * device is as in a payload.
   * Threads: several at once, and beside any other function. */
  graft_code (*probe)(void* data, const graft_call* call, const graft_device* device,
                      void* device_instance);

  /* Makes a partition, which is immutable from then on: all runs share it, from any thread.
   * GRAFT_UNSUPPORTED if this runtime or machine cannot run the payload, GRAFT_INVALID_INPUT if it
   * is damaged.
   * Threads: several at once, and beside any call on another partition. */
  graft_code (*load)(void* data, const graft_call* call, const graft_payload* payload,
                     void** partition);

  /* Follows the destruction of all its states. The host finishes the device's work before either.
   * Threads: alone on its partition, but beside any call on another. */
  void (*unload)(void* partition);

  /* Optional. A state holds what one run writes, such as an arena. The host makes one for each
   * concurrent run, and reuses them, also after a failed run.
   * Threads: several at once on one partition, and beside its runs. */
  graft_code (*create_state)(void* partition, const graft_call* call, void** state);

  /* Threads: alone on its state, but beside any call with another. */
  void (*destroy_state)(void* state);

  /* On a device it may only enqueue. The tensors' memory and the state then stay this run's until
   * the device has finished, but `run` itself, with its arrays and shapes, lasts only for the call.
   * GRAFT_INVALID_INPUT for an index that is out of range, from here or from `conclude`.
   * Threads: several at once on one partition, each with a state of its own or with none. A state's
   * next run may come from another thread. */
  graft_code (*run)(void* partition, void* state, const graft_call* call, const graft_run* run);

  /* Optional. Follows `run`, with the same arguments, once the device has finished what that
   * enqueued. It reports what the work has found and how long it took, so that `run` never has to
   * wait. It enqueues nothing, and may be left out when the inference fails.
   * Threads: the one that called that `run`, and beside other runs as that is. */
  graft_code (*conclude)(void* partition, void* state, const graft_call* call,
                         const graft_run* run);

  /* Optional. Measures the most fp32 GFLOP/s that the hardware reaches, for profiles.
   * Threads: several at once on one partition, and beside its runs. */
  graft_code (*measure_peak)(void* partition, const graft_call* call, const graft_threads* threads,
                             double* gflops);

  /* Optional. Nonzero if a run may get one memory as that input and that output, where they have
   * one shape. A state's cache is then updated in place. A run that fails has to leave what was
   * in use of the input as it was. Cannot fail.
   * Threads: several at once on one partition, and beside its runs. */
  int32_t (*may_tie)(void* partition, uint64_t input, uint64_t output);
} graft_runtime;

#endif
