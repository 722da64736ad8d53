// Finding OpenCL devices through the ICD loader, and choosing one.
#pragma once

#include <string>
#include <vector>

#include "opencl/api/opencl.hpp"

namespace graft::opencl {

// The largest allocation that every device has to allow.
inline constexpr int64_t kPortableBufferBytes = 128 << 20;

// Of all platforms, in the loader's order. Throws, saying what to install, if there is none.
std::vector<cl_device_id> list_devices();

// The one that the config key `opencl.device` names; by default the first GPU, or else the first.
cl_device_id select_device(const Context& context);

OwnedContext create_context(cl_device_id device);

// The bytes of the largest buffer that compiled code may ask for, under the context's config. It
// needs no device.
int64_t largest_buffer(const Context& context);

std::string platform_text(cl_device_id device, cl_platform_info name);

// "name (platform)"
std::string display_name(cl_device_id device);

}  // namespace graft::opencl
