// What the code is generated for: the chosen device's properties, under the context's config.
#pragma once

#include <string>

#include "graft/cxx/context.hpp"
#include "kernelgen/machine.hpp"
#include "opencl/api/queue.h"

namespace graft::opencl {

struct Hardware {
  kernelgen::Machine machine;
  int64_t largest_group = 1;
  int64_t local_bytes = 0;
  int64_t largest_buffer = 0;
  int64_t memory_bytes = INT64_MAX;
  // Whether the top of each open dimension's range has to fit. Without a backend to fall back to,
  // running the sizes that do fit beats refusing them all.
  bool covers_ranges = true;
  std::string identity;           // Of the device and its driver.
  cl_device_id device = nullptr;  // If it is at hand.

  Hardware with_largest_group(int64_t size) const {
    Hardware lower = *this;
    lower.largest_group = std::min(largest_group, size);
    lower.machine.most_workers = std::min(machine.most_workers, size);
    return lower;
  }
};

// With a family named in the config it needs no device, and assumes what all of that family have.
Hardware select_hardware(const Context& context);

}  // namespace graft::opencl
