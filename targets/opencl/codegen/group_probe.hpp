// A driver may allow a kernel smaller work-groups than its device, as when the registers run out.
// Only building the kernel tells.
#pragma once

#include <optional>
#include <set>

#include "kernelgen/module.hpp"
#include "opencl/api/opencl.hpp"
#include "opencl/codegen/hardware.hpp"

namespace graft::opencl {

class GroupProbe {
 public:
  // The lowest limit that one of the module's work-groups exceeds. Nothing if all fit, or if there
  // is no device to ask.
  std::optional<int64_t> find_exceeded_limit(const kernelgen::Module& module,
                                             const Hardware& hardware);

 private:
  cl_context context_for(cl_device_id device);

  OwnedContext context_;
  std::set<kernelgen::Kernel> fitting_;  // Those that have passed.
};

}  // namespace graft::opencl
