#include "opencl/runtime/peak.hpp"

#include <algorithm>

namespace graft::opencl {
namespace {

constexpr int kChains = 12;
constexpr int kRounds = 6;

// Independent chains of multiply-adds on vectors of `lanes`.
std::string source_for(int lanes) {
  const std::string vector = concat("float", lanes);
  std::string start;
  std::string round;
  std::string total = "scale";
  for (int i = 0; i < kChains; ++i) {
    start += concat(vector, " s", i, " = scale * ", i + 1, ".0f;\n");
    round += concat("s", i, " = s", i, " * scale + scale;\n");
    total += concat(" + s", i);
  }
  return concat("__kernel void spin(__global ", vector, "* out, float seed, int steps) {\nconst ",
                vector, " scale = out[get_global_id(0)] * 0.0f + seed;\n", start,
                "for (int i = 0; i < steps; ++i) {\n", round, "}\nout[get_global_id(0)] = ", total,
                ";\n}\n");
}

}  // namespace

double measure_peak_gflops(const Queue& queue) {
  const int lanes = std::clamp<int>(
      device_info<cl_uint>(queue.device(), CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT), 4, 16);
  const size_t items =
      size_t{4096} * device_info<cl_uint>(queue.device(), CL_DEVICE_MAX_COMPUTE_UNITS);
  const cl_int steps = 1024;

  const std::string source = source_for(lanes);
  const char* text = source.c_str();
  cl_int status = CL_SUCCESS;
  const OwnedProgram program(
      clCreateProgramWithSource(queue.context(), 1, &text, nullptr, &status));
  check(status, "creating an OpenCL program");
  check(clBuildProgram(program.get(), 0, nullptr, "", nullptr, nullptr),
        "building the peak's kernel");
  const OwnedKernel kernel = create_kernel(program.get(), "spin");
  const std::vector<float> zeros(items * lanes);
  const OwnedMemory out = queue.allocate(zeros.size() * sizeof(float),
                                         CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, zeros.data());
  set_argument(kernel.get(), 0, out.get());
  set_argument(kernel.get(), 1, 0.5F);
  set_argument(kernel.get(), 2, steps);

  const bool is_cpu =
      (device_info<cl_device_type>(queue.device(), CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
  const size_t alone = 1;
  cl_ulong least = CL_ULONG_MAX;
  for (int round = 0; round < kRounds; ++round) {
    cl_event event = nullptr;
    check(clEnqueueNDRangeKernel(queue.get(), kernel.get(), 1, nullptr, &items,
                                 is_cpu ? &alone : nullptr, 0, nullptr, &event),
          "launching the peak's kernel");
    const OwnedEvent owned(event);
    check(clWaitForEvents(1, &event), "waiting for the peak's kernel");
    least = std::min(least, time_of(event, CL_PROFILING_COMMAND_END) -
                                time_of(event, CL_PROFILING_COMMAND_START));
  }
  return 2.0 * kChains * lanes * steps * static_cast<double>(items) /
         static_cast<double>(std::max<cl_ulong>(1, least));
}

}  // namespace graft::opencl
