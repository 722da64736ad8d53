#include "opencl/codegen/group_probe.hpp"

#include "opencl/api/devices.hpp"
#include "opencl/codegen/payload.hpp"
#include "opencl/plan.hpp"

namespace graft::opencl {

std::optional<int64_t> GroupProbe::find_exceeded_limit(const kernelgen::Module& module,
                                                       const Hardware& hardware) try {
  const auto& kernels = module.kernels();
  const auto is_in_doubt = [&](const kernelgen::Kernel& kernel) {
    return kernel.workers > 1 && !fitting_.contains(kernel);
  };
  if (!hardware.device || std::ranges::none_of(kernels, is_in_doubt)) return std::nullopt;
  refuse_inherited_driver();

  // For a lone partition the runtime builds the same text, so a driver's own cache serves it.
  const std::string source = print_source(module, hardware);
  const char* text = source.c_str();
  cl_int status = CL_SUCCESS;
  const OwnedProgram built(
      clCreateProgramWithSource(context_for(hardware.device), 1, &text, nullptr, &status));
  check(status, "creating an OpenCL program");
  check(clBuildProgram(built.get(), 1, &hardware.device,
                       kernel_build_options(hardware.device).c_str(), nullptr, nullptr),
        "building an OpenCL program");

  std::optional<int64_t> lowest;
  for (int64_t i = 0; i < std::ssize(kernels); ++i) {
    if (!is_in_doubt(kernels[i])) continue;
    const OwnedKernel kernel = create_kernel(built.get(), kernel_name(number_in_source(i)));
    const auto limit = std::max<int64_t>(1, largest_group_of(kernel.get(), hardware.device));
    if (limit < kernels[i].workers) {
      lowest = std::min(limit, lowest.value_or(limit));
    } else {
      fitting_.insert(kernels[i]);
    }
  }
  return lowest;
} catch (const Error& error) {
  // The load meets the same failure, and reports it with the driver's log.
  if (error.code() != GRAFT_DEVICE_ERROR) throw;
  return std::nullopt;
}

cl_context GroupProbe::context_for(cl_device_id device) {
  if (!context_) context_ = create_context(device);
  return context_.get();
}

}  // namespace graft::opencl
