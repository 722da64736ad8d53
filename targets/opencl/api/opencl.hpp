// OpenCL in C++: handles that release themselves, and errors as exceptions.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "graft/runtime.hpp"
#include "opencl/api/fork.hpp"
#include "opencl/api/queue.h"

namespace graft::opencl {

template <class Handle, cl_int (*Release)(Handle)>
struct Releaser {
  void operator()(Handle handle) const {
    if (!is_driver_inherited()) Release(handle);
  }
};
template <class Handle, cl_int (*Release)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<Handle, Release>>;

using OwnedContext = Owned<cl_context, clReleaseContext>;
using OwnedQueue = Owned<cl_command_queue, clReleaseCommandQueue>;
using OwnedMemory = Owned<cl_mem, clReleaseMemObject>;
using OwnedProgram = Owned<cl_program, clReleaseProgram>;
using OwnedKernel = Owned<cl_kernel, clReleaseKernel>;
using OwnedEvent = Owned<cl_event, clReleaseEvent>;

inline std::string error_name(cl_int status) {
#define GRAFT_NAME(code) \
  case code: return #code
  switch (status) {
    GRAFT_NAME(CL_DEVICE_NOT_FOUND);
    GRAFT_NAME(CL_DEVICE_NOT_AVAILABLE);
    GRAFT_NAME(CL_COMPILER_NOT_AVAILABLE);
    GRAFT_NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    GRAFT_NAME(CL_OUT_OF_RESOURCES);
    GRAFT_NAME(CL_OUT_OF_HOST_MEMORY);
    GRAFT_NAME(CL_PROFILING_INFO_NOT_AVAILABLE);
    GRAFT_NAME(CL_IMAGE_FORMAT_NOT_SUPPORTED);
    GRAFT_NAME(CL_BUILD_PROGRAM_FAILURE);
    GRAFT_NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    GRAFT_NAME(CL_INVALID_VALUE);
    GRAFT_NAME(CL_INVALID_DEVICE);
    GRAFT_NAME(CL_INVALID_CONTEXT);
    GRAFT_NAME(CL_INVALID_COMMAND_QUEUE);
    GRAFT_NAME(CL_INVALID_MEM_OBJECT);
    GRAFT_NAME(CL_INVALID_IMAGE_SIZE);
    GRAFT_NAME(CL_INVALID_BINARY);
    GRAFT_NAME(CL_INVALID_BUILD_OPTIONS);
    GRAFT_NAME(CL_INVALID_PROGRAM_EXECUTABLE);
    GRAFT_NAME(CL_INVALID_KERNEL_NAME);
    GRAFT_NAME(CL_INVALID_ARG_INDEX);
    GRAFT_NAME(CL_INVALID_ARG_VALUE);
    GRAFT_NAME(CL_INVALID_ARG_SIZE);
    GRAFT_NAME(CL_INVALID_KERNEL_ARGS);
    GRAFT_NAME(CL_INVALID_WORK_GROUP_SIZE);
    GRAFT_NAME(CL_INVALID_WORK_ITEM_SIZE);
    GRAFT_NAME(CL_INVALID_OPERATION);
    GRAFT_NAME(CL_INVALID_BUFFER_SIZE);
    GRAFT_NAME(CL_INVALID_GLOBAL_WORK_SIZE);
    default: return concat("OpenCL error ", status);
  }
#undef GRAFT_NAME
}

// `what` says what was being done, and is put together only if that failed.
template <class... Parts>
void check(cl_int status, const Parts&... what) {
  if (status != CL_SUCCESS)
    throw Error(GRAFT_DEVICE_ERROR, concat(what..., " failed with ", error_name(status)));
}

// A property from one of the clGet...Info functions: `query<size_t>(clGetDeviceInfo, device,
// name)`.
template <class T, class Function, class... Keys>
T query(Function function, Keys... keys) {
  T value{};
  if constexpr (std::is_class_v<T>) {
    constexpr size_t kElement = sizeof(typename T::value_type);  // NOLINT(bugprone-sizeof-*)
    size_t bytes = 0;
    check(function(keys..., 0, nullptr, &bytes), "asking the OpenCL driver for a property");
    value.resize(bytes / kElement);
    if (bytes > 0)
      check(function(keys..., bytes, value.data(), nullptr),
            "asking the OpenCL driver for a property");
    if constexpr (std::is_same_v<T, std::string>) value.resize(std::strlen(value.c_str()));
  } else {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): some properties are handles.
    check(function(keys..., sizeof value, &value, nullptr),
          "asking the OpenCL driver for a property");
  }
  return value;
}

template <class T>
T device_info(cl_device_id device, cl_device_info name) {
  return query<T>(clGetDeviceInfo, device, name);
}

inline bool has_extension(cl_device_id device, std::string_view name) {
  return concat(" ", device_info<std::string>(device, CL_DEVICE_EXTENSIONS), " ")
             .find(concat(" ", name, " ")) != std::string::npos;
}

inline bool has_sub_groups(cl_device_id device) {
  return has_extension(device, "cl_khr_subgroups") || has_extension(device, "cl_intel_subgroups");
}

// The most work-items that the device runs this kernel with, in a group of one dimension.
inline size_t largest_group_of(cl_kernel kernel, cl_device_id device) {
  return std::min(
      query<size_t>(clGetKernelWorkGroupInfo, kernel, device, CL_KERNEL_WORK_GROUP_SIZE),
      device_info<std::vector<size_t>>(device, CL_DEVICE_MAX_WORK_ITEM_SIZES).at(0));
}

template <class T>
void set_argument(cl_kernel kernel, cl_uint index, const T& value) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a buffer is passed as its handle.
  check(clSetKernelArg(kernel, index, sizeof(T), &value), "setting a kernel's argument ", index);
}

// A compiler may name extensions that its device lacks, so the options name those that it has.
inline std::string kernel_build_options(cl_device_id device) {
  const auto floats = device_info<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG);
  const bool rounds = (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  const bool has_dot = has_extension(device, "cl_khr_integer_dot_product");
  // The language of 1.2 need not declare what these add.
  const bool needs_newer = has_dot || has_extension(device, "cl_khr_subgroups");
  const std::string version =
      needs_newer ? device_info<std::string>(device, CL_DEVICE_VERSION) : "";
  const char* standard = version.starts_with("OpenCL 3.")   ? "3.0"
                         : version.starts_with("OpenCL 2.") ? "2.0"
                                                            : "1.2";
  return concat("-cl-std=CL", standard, " -w",
                rounds ? " -cl-fp32-correctly-rounded-divide-sqrt" : "",
                has_dot ? " -DDEVICE_HAS_BYTE_DOT" : "",
                has_sub_groups(device) ? " -DDEVICE_HAS_SUB_GROUPS" : "",
                has_extension(device, "cl_khr_fp16") ? " -DDEVICE_HAS_F16" : "");
}

// A runtime's view of the shared device.
class Queue {
 public:
  explicit Queue(const graft_opencl_queue* shared) : shared_(shared) { enter_driver(); }
  explicit Queue(const Payload& payload)
      : shared_(payload.device_interface<graft_opencl_queue>(GRAFT_OPENCL_QUEUE_INTERFACE)) {
    if (!shared_) throw unsupported("the device does not offer " GRAFT_OPENCL_QUEUE_INTERFACE);
    enter_driver();
  }

  cl_device_id device() const { return shared_->device; }
  cl_context context() const { return shared_->context; }
  cl_command_queue get() const { return shared_->queue; }

  OwnedProgram build(std::string_view source, std::string_view options,
                     const Context& context) const {
    cl_program program = nullptr;
    std::string cause;
    if (const graft_code code = shared_->build_program(shared_, context.call(), borrow(source),
                                                       borrow(options), &program, writer_to(cause)))
      throw Error(code, cause);
    return OwnedProgram(program);
  }

  size_t largest_buffer() const {
    return device_info<cl_ulong>(device(), CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  }

  void require_buffer(size_t bytes) const {
    if (bytes <= largest_buffer()) return;
    throw unsupported(
        "the model needs a buffer of ", bytes, " bytes, and the OpenCL device allows ",
        largest_buffer(),
        "; compile it for this device, with fallback and a range for each open dimension");
  }

  OwnedMemory allocate(size_t bytes, cl_mem_flags flags = CL_MEM_READ_WRITE,
                       const void* content = nullptr) const {
    cl_int status = CL_SUCCESS;
    OwnedMemory buffer(
        clCreateBuffer(context(), flags, bytes, const_cast<void*>(content), &status));
    if (status == CL_INVALID_BUFFER_SIZE) require_buffer(bytes);
    check(status, "allocating ", bytes, " bytes on the OpenCL device");
    return buffer;
  }

 private:
  const graft_opencl_queue* shared_;
};

inline OwnedKernel create_kernel(cl_program program, const std::string& name) {
  cl_int status = CL_SUCCESS;
  OwnedKernel kernel(clCreateKernel(program, name.c_str(), &status));
  check(status, "creating the kernel ", name);
  return kernel;
}

}  // namespace graft::opencl
