// A driver may allow a kernel smaller work-groups than its device, as when the registers run out.
// Only building the kernel tells.
#pragma once

#include <mutex>
#include <optional>

#include "kernelgen/module.hpp"
#include "opencl/api/opencl.hpp"
#include "opencl/codegen/hardware.hpp"

namespace graft::opencl {

// Safe to use from several threads.
class GroupProbe {
 public:
  // The lowest limit that one of the module's work-groups exceeds. Nothing if all fit, or if there
  // is no device to ask.
  std::optional<int64_t> find_exceeded_limit(const kernelgen::Module& module,
                                             const Hardware& hardware);

 private:
  cl_context context_for(cl_device_id device);

  std::mutex mutex_;
  OwnedContext context_;
};

}  // namespace graft::opencl
