#include "opencl/device/programs.hpp"

#include "opencl/selection.hpp"

namespace graft::opencl {
namespace {

constexpr size_t kLongestLog = 8000;
constexpr std::string_view kShelf = "opencl";

std::string binary_of(cl_program program) {
  std::string binary(query<size_t>(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES), '\0');
  char* target = binary.data();
  check(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof target, static_cast<void*>(&target),
                         nullptr),
        "reading a program's binary");
  return binary;
}

// For a binary, PoCL compiles each kernel a second time. It has a cache of its own, so all that a
// binary saves there is a moment for each program.
bool is_binary_worth_making(cl_program program, cl_device_id device) {
  constexpr size_t kFewKernels = 4;
  return platform_text(device, CL_PLATFORM_NAME) != "Portable Computing Language" ||
         query<size_t>(clGetProgramInfo, program, CL_PROGRAM_NUM_KERNELS) <= kFewKernels;
}

}  // namespace

OwnedProgram Programs::build(std::string_view source, const std::string& options,
                             const Context& context) {
  if (!context.get_bool("cache")) return from_source(source, options);

  std::string key = concat(identity(device_), '\0', options, '\0', source);
  if (const auto binary = context.find_cached(kShelf, key)) {
    if (OwnedProgram cached = from_binary(*binary, options)) {
      context.log(GRAFT_LOG_DEBUG, "the program's binary comes from the cache");
      return cached;
    }
  }
  OwnedProgram program = from_source(source, options);
  if (!is_binary_worth_making(program.get(), device_)) return program;
  check(clRetainProgram(program.get()), "keeping a program");
  Unsaved unsaved{OwnedProgram(program.get()), std::move(key)};
  const std::lock_guard lock(mutex_);
  unsaved_.push_back(std::move(unsaved));
  return program;
}

void Programs::store_binaries(const Context& context) {
  std::vector<Unsaved> taken;
  {
    const std::lock_guard lock(mutex_);
    taken.swap(unsaved_);
  }
  for (const auto& [program, key] : taken) {
    try {
      if (const std::string binary = binary_of(program.get()); !binary.empty())
        context.store_cached(kShelf, key, binary);
    } catch (const std::exception& error) {
      context.log(GRAFT_LOG_INFO, "the program's binary is not cached: ", error.what());
    }
  }
}

OwnedProgram Programs::from_source(std::string_view source, const std::string& options) const {
  const char* text = source.data();
  const size_t length = source.size();
  cl_int status = CL_SUCCESS;
  OwnedProgram program(clCreateProgramWithSource(context_, 1, &text, &length, &status));
  check(status, "creating an OpenCL program");
  status = clBuildProgram(program.get(), 1, &device_, options.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    const auto log =
        query<std::string>(clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG);
    throw Error(GRAFT_BUILD_ERROR,
                concat("the driver of ", display_name(device_), " cannot build the kernels:\n",
                       log.substr(0, kLongestLog), log.size() > kLongestLog ? "..." : ""));
  }
  check(status, "building an OpenCL program");
  return program;
}

OwnedProgram Programs::from_binary(const std::string& binary, const std::string& options) const {
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t length = binary.size();
  cl_int status = CL_SUCCESS;
  OwnedProgram program(
      clCreateProgramWithBinary(context_, 1, &device_, &length, &bytes, nullptr, &status));
  if (status != CL_SUCCESS ||
      clBuildProgram(program.get(), 1, &device_, options.c_str(), nullptr, nullptr) != CL_SUCCESS)
    return nullptr;
  return program;
}

}  // namespace graft::opencl
