// An OpenCL driver does not survive a fork: the child has its handles and locks, but none of its
// threads, so a call there may never return.
#pragma once

#include <unistd.h>

#include <atomic>

#include "graft/cxx/error.hpp"

namespace graft::opencl {

// The process that started the driver, or 0 while this plugin has not used it.
inline std::atomic<pid_t> driver_process = 0;

inline bool is_driver_inherited() {
  const pid_t owner = driver_process.load(std::memory_order_relaxed);
  return owner != 0 && owner != getpid();
}

inline void refuse_inherited_driver() {
  if (!is_driver_inherited()) return;
  throw Error(GRAFT_DEVICE_ERROR,
              "OpenCL does not work in the child of a fork once the parent has used it; fork "
              "before the first use, or start a new program (in Python, the start method 'spawn')");
}

// Call it before a plugin's first use of the driver.
inline void enter_driver(pid_t owner = getpid()) {
  pid_t none = 0;
  driver_process.compare_exchange_strong(none, owner);
  refuse_inherited_driver();
}

}  // namespace graft::opencl
