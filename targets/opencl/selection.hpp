// Finding OpenCL devices through the ICD loader, and choosing one.
#pragma once

#include <string>
#include <vector>

#include "opencl/api/opencl.hpp"

namespace graft::opencl {

// Of all platforms, in the loader's order. Throws, saying what to install, if there is none.
std::vector<cl_device_id> list_devices();

// The one that the config key `opencl.device` names; by default the first GPU, or else the first.
cl_device_id select_device(const Context& context);

// "name (platform)"
std::string display_name(cl_device_id device);

// All that decides whether a binary for one device suits another.
std::string identity(cl_device_id device);

}  // namespace graft::opencl
