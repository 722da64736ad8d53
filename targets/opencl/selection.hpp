// Tells the selected device from others, for the caches of compiled code.
#pragma once

#include <string>

#include "opencl/api/devices.hpp"

namespace graft::opencl {

// All that decides whether a binary for one device suits another.
std::string identity(cl_device_id device);

}  // namespace graft::opencl
