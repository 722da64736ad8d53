#include "opencl/selection.hpp"

namespace graft::opencl {

std::string identity(cl_device_id device) {
  return concat(display_name(device), "\n", platform_text(device, CL_PLATFORM_VERSION), "\n",
                device_info<std::string>(device, CL_DEVICE_VERSION), "\n",
                device_info<std::string>(device, CL_DRIVER_VERSION));
}

}  // namespace graft::opencl
