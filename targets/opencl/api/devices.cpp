#include "opencl/api/devices.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "opencl/api/driver_mark.hpp"

namespace graft::opencl {
namespace {

constexpr cl_int kNoPlatform = -1001;  // CL_PLATFORM_NOT_FOUND_KHR, from the loader.

std::string lower_case(std::string text) {
  for (char& letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

std::vector<cl_platform_id> list_platforms() {
  static const pid_t kOwner = mark_driver_process();
  enter_driver(kOwner);
  cl_uint count = 0;
  const cl_int status = clGetPlatformIDs(0, nullptr, &count);
  if (status == kNoPlatform || (status == CL_SUCCESS && count == 0)) return {};
  check(status, "listing the OpenCL platforms");
  std::vector<cl_platform_id> platforms(count);
  check(clGetPlatformIDs(count, platforms.data(), nullptr), "listing the OpenCL platforms");
  return platforms;
}

}  // namespace

std::vector<cl_device_id> list_devices() {
  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : list_platforms()) {
    // A driver without its hardware, or a broken one, should not hide the others.
    cl_uint count = 0;
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS ||
        count == 0)
      continue;
    devices.resize(devices.size() + count);
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, &devices.end()[-int64_t{count}],
                         nullptr),
          "listing the OpenCL devices");
  }
  if (devices.empty()) {
    throw Error(GRAFT_DEVICE_ERROR,
                "there is no OpenCL device; install your GPU's OpenCL driver, or PoCL for the "
                "processor (Debian: pocl-opencl-icd)");
  }
  return devices;
}

cl_device_id select_device(const Context& context) {
  const std::vector<cl_device_id> devices = list_devices();
  const std::string wanted = context.get_string("opencl.device");
  if (wanted.empty()) {
    const auto gpu = std::ranges::find_if(devices, [](cl_device_id device) {
      return (device_info<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
    });
    return gpu == devices.end() ? devices[0] : *gpu;
  }

  size_t number = 0;
  const auto [end, error] = std::from_chars(wanted.data(), wanted.data() + wanted.size(), number);
  if (error == std::errc() && end == wanted.data() + wanted.size() && number < devices.size())
    return devices[number];
  std::string known;
  for (size_t i = 0; i < devices.size(); ++i) {
    const std::string name = display_name(devices[i]);
    // One digit is meant as a number, though many a name contains it.
    if (wanted.size() > 1 && lower_case(name).find(lower_case(wanted)) != std::string::npos)
      return devices[i];
    known += concat(i ? "; " : "", i, ": ", name);
  }
  throw Error(GRAFT_INVALID_USAGE,
              concat("opencl.device is '", wanted, "', but the devices are ", known));
}

OwnedContext create_context(cl_device_id device) {
  const std::array<cl_context_properties, 3> properties{
      CL_CONTEXT_PLATFORM,
      reinterpret_cast<cl_context_properties>(
          device_info<cl_platform_id>(device, CL_DEVICE_PLATFORM)),
      0};
  cl_int status = CL_SUCCESS;
  OwnedContext context(clCreateContext(properties.data(), 1, &device, nullptr, nullptr, &status));
  check(status, "opening ", display_name(device));
  return context;
}

int64_t largest_buffer(const Context& context) {
  constexpr int64_t kMostMegabytes = int64_t{1} << 28;
  const int64_t megabytes = context.get_int("opencl.max_buffer_mb");
  if (megabytes < 0) {
    throw Error(GRAFT_INVALID_USAGE,
                concat("opencl.max_buffer_mb is ", megabytes, ", but has to be 0 or more"));
  }
  const int64_t wanted = std::min(megabytes, kMostMegabytes) << 20;
  const int64_t assumed = wanted > 0 ? wanted : kPortableBufferBytes;
  if (context.get_bool("opencl.portable")) return assumed;
  try {
    const auto allowed = static_cast<int64_t>(
        device_info<cl_ulong>(select_device(context), CL_DEVICE_MAX_MEM_ALLOC_SIZE));
    return wanted > 0 ? std::min(wanted, allowed) : allowed;
  } catch (const Error& error) {
    if (error.code() != GRAFT_DEVICE_ERROR) throw;
    return assumed;
  }
}

std::string platform_text(cl_device_id device, cl_platform_info name) {
  return query<std::string>(clGetPlatformInfo,
                            device_info<cl_platform_id>(device, CL_DEVICE_PLATFORM), name);
}

std::string display_name(cl_device_id device) {
  return concat(device_info<std::string>(device, CL_DEVICE_NAME), " (",
                platform_text(device, CL_PLATFORM_NAME), ")");
}

}  // namespace graft::opencl
