/* A device owns memory and one in-order queue, which all runtimes that name it in their manifest
 * share. The host never dereferences its buffers, and copies only where a tensor changes device. */
#ifndef GRAFT_DEVICE_H
#define GRAFT_DEVICE_H

#include "graft/plugin.h"

#define GRAFT_DEVICE_INTERFACE "graft.device/1"

/* A piece of hardware that a device can open. */
typedef struct graft_hardware {
  uint64_t size;
  graft_str name;
  graft_str details; /* Its kind, memory and driver, for people. */
  graft_str setting; /* KEY=VALUE: the config that chooses it. Empty if there is no choice. */
  int32_t is_chosen; /* Nonzero for the one that `open` takes under the call's context. */
} graft_hardware;

/* A model opens each device once: when it is compiled to run here, or else when it is loaded.
 * Concurrent runs share that instance, so all functions that take it, but for `close`, must be safe
 * to call from several threads at once. */
typedef struct graft_device {
  uint64_t size;
  void* data; /* Handed back to `open` and `list_hardware`. */

  /* GRAFT_DEVICE_ERROR if there is no such hardware or driver; the message says what to install. A
   * compile then goes on without the device's backends, unless the code is GRAFT_INVALID_USAGE. */
  graft_code (*open)(void* data, const graft_call* call, void** device);
  /* Follows the release of all buffers and the unloading of all partitions. */
  void (*close)(void* device);

  /* What runtimes need to reach the queue, as a struct that the device's own header defines under a
   * name such as "vendor.queue/1", or NULL. It lives until `close`. */
  const void* (*find_interface)(void* device, graft_str name);

  /* `length` is above zero. The host releases a buffer only after work on it has finished. */
  graft_code (*allocate)(void* device, const graft_call* call, uint64_t length, void** buffer);
  void (*release)(void* device, void* buffer);

  /* May only enqueue: `source` stays unchanged until a later `finish` returns. */
  graft_code (*upload)(void* device, const graft_call* call, void* buffer, uint64_t offset,
                       graft_bytes source);

  /* May only enqueue: the host reads `target` after a later `finish`. */
  graft_code (*download)(void* device, const graft_call* call, void* buffer, uint64_t offset,
                         void* target, uint64_t length);

  /* Waits for all that was enqueued before, and reports its failures. Even if it fails, none of
   * that work touches the host's memory afterwards. It gets one call at a time, and need report a
   * failure only once: the host fails every run that was under way. */
  graft_code (*finish)(void* device, const graft_call* call);

  /* Optional. Calls `visit` for each piece of hardware, or fails as `open` would if there is none.
   * It needs no open device, and may be called from several threads at once. */
  graft_code (*list_hardware)(void* data, const graft_call* call,
                              void (*visit)(void* self, const graft_hardware* hardware),
                              void* self);
} graft_device;

#endif
