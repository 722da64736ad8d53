/* A device owns memory and one in-order queue, which all runtimes that name it in their manifest
 * share. The host never dereferences its buffers, and copies only where a tensor changes device. */
#ifndef GRAFT_DEVICE_H
#define GRAFT_DEVICE_H

#include "graft/plugin.h"

#define GRAFT_DEVICE_INTERFACE "graft.device/1"

/* A loaded model opens each device once. Concurrent runs share that instance, so all functions but
 * `open` and `close` must be safe to call from several threads at once. */
typedef struct graft_device {
  uint64_t size;
  void* data; /* Handed back to `open`. */

  /* GRAFT_DEVICE_ERROR if there is no such hardware or driver; the message says what to install. */
  graft_code (*open)(void* data, const graft_call* call, void** device);
  /* Follows the release of all buffers and the unloading of all partitions. */
  void (*close)(void* device);

  /* What runtimes need to reach the queue, as a struct that the device's own header defines under a
   * name such as "vendor.queue/1", or NULL. It lives until `close`. */
  const void* (*find_interface)(void* device, graft_str name);

  /* `length` is above zero. The host releases a buffer only after work on it has finished. */
  graft_code (*allocate)(void* device, const graft_call* call, uint64_t length, void** buffer);
  void (*release)(void* device, void* buffer);

  /* May only enqueue: `source` stays unchanged until a later `download` or `finish` returns. */
  graft_code (*upload)(void* device, const graft_call* call, void* buffer, uint64_t offset,
                       graft_bytes source);

  /* Waits for all that was enqueued before, and for the copy. */
  graft_code (*download)(void* device, const graft_call* call, void* buffer, uint64_t offset,
                         void* target, uint64_t length);

  /* Waits for all that was enqueued before, and reports its failures. */
  graft_code (*finish)(void* device, const graft_call* call);
} graft_device;

#endif
