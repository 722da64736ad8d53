// The device's arithmetic limit, for profiles.
#pragma once

#include "opencl/api/opencl.hpp"

namespace graft::opencl {

double measure_peak_gflops(const Queue& queue);

// In nanoseconds on the device's clock. The event has completed.
inline cl_ulong time_of(cl_event event, cl_profiling_info moment) {
  return query<cl_ulong>(clGetEventProfilingInfo, event, moment);
}

}  // namespace graft::opencl
