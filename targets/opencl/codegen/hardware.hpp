// What the code is generated for: the chosen device's properties, under the context's config.
#pragma once

#include <string>

#include "graft/cxx/context.hpp"
#include "kernelgen/machine.hpp"

namespace graft::opencl {

struct Hardware {
  kernelgen::Machine machine;
  int64_t largest_group = 1;
  int64_t local_bytes = 0;
  std::string identity;  // Of the device and its driver.
};

// With a family named in the config it needs no device, and assumes what all of that family have.
Hardware select_hardware(const Context& context);

}  // namespace graft::opencl
