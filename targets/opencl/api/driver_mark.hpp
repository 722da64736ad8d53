// Remembers which process started the OpenCL driver.
#pragma once

#include <sys/types.h>

namespace graft::opencl {

// The process in which any plugin first called this. A fork inherits the answer; an exec does not.
pid_t mark_driver_process();

}  // namespace graft::opencl
