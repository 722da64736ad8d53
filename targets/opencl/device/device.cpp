// The opencl device: one context and one in-order queue, for all runtimes that name it.
#include "graft/device.h"

#include <array>

#include "opencl/device/programs.hpp"
#include "opencl/selection.hpp"

namespace graft::opencl {
namespace {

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

OwnedQueue create_queue(cl_context context, cl_device_id device) {
  cl_int status = CL_SUCCESS;
  OwnedQueue queue(clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, &status));
  check(status, "creating a queue on ", display_name(device));
  return queue;
}

std::string details_of(cl_device_id device) {
  const auto type = device_info<cl_device_type>(device, CL_DEVICE_TYPE);
  const char* other = type & CL_DEVICE_TYPE_CPU ? "CPU" : "accelerator";
  return concat(type & CL_DEVICE_TYPE_GPU ? "GPU" : other, ", ",
                device_info<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS), " compute units, ",
                device_info<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE) >> 20, " MiB, driver ",
                device_info<std::string>(device, CL_DRIVER_VERSION));
}

graft_code list_hardware(void* /*data*/, const graft_call* call,
                         void (*visit)(void*, const graft_hardware*), void* self) {
  return guard(call, [&] {
    const std::vector<cl_device_id> devices = list_devices();
    cl_device_id chosen = select_device(Context(call));
    for (size_t i = 0; i < devices.size(); ++i) {
      const std::string name = display_name(devices[i]);
      const std::string details = details_of(devices[i]);
      const std::string setting = concat("opencl.device=", i);
      const graft_hardware hardware{sizeof hardware, borrow(name), borrow(details), borrow(setting),
                                    devices[i] == chosen};
      visit(self, &hardware);
    }
  });
}

class SharedQueue {
 public:
  explicit SharedQueue(const Context& context)
      : device_(select_device(context)),
        context_(create_context(device_)),
        queue_(create_queue(context_.get(), device_)),
        programs_(context_.get(), device_),
        shared_{sizeof shared_, this, device_, context_.get(), queue_.get(), build_program} {}

  const void* find_interface(std::string_view name) const {
    return name == GRAFT_OPENCL_QUEUE_INTERFACE ? &shared_ : nullptr;
  }

  cl_mem allocate(uint64_t length) const { return Queue(&shared_).allocate(length).release(); }

  void upload(cl_mem buffer, uint64_t offset, graft_bytes source) const {
    check(clEnqueueWriteBuffer(queue_.get(), buffer, CL_FALSE, offset, source.length, source.data,
                               0, nullptr, nullptr),
          "copying ", source.length, " bytes to the OpenCL device");
  }

  void download(cl_mem buffer, uint64_t offset, void* target, uint64_t length) const {
    check(clEnqueueReadBuffer(queue_.get(), buffer, CL_FALSE, offset, length, target, 0, nullptr,
                              nullptr),
          "copying ", length, " bytes from the OpenCL device");
  }

  // clFinish need not report a command that ended abnormally, but a marker behind it does.
  void finish(const Context& context) {
    cl_event marker = nullptr;
    const cl_int marked = clEnqueueMarkerWithWaitList(queue_.get(), 0, nullptr, &marker);
    const OwnedEvent owned(marker);
    check(clFinish(queue_.get()), "waiting for the OpenCL device");
    check(marked, "waiting for the OpenCL device");
    const auto outcome = query<cl_int>(clGetEventInfo, marker, CL_EVENT_COMMAND_EXECUTION_STATUS);
    check(std::min(outcome, CL_COMPLETE), "work on the OpenCL device");
    programs_.store_binaries(context);
  }

 private:
  static graft_code build_program(const graft_opencl_queue* queue, const graft_call* call,
                                  graft_str source, graft_str options, cl_program* program,
                                  graft_writer cause) noexcept {
    try {
      *program = static_cast<SharedQueue*>(queue->self)
                     ->programs_.build(view(source), std::string(view(options)), Context(call))
                     .release();
      return GRAFT_OK;
    } catch (const std::exception& failure) {
      cause.write(cause.self, graft_str_of(failure.what()));
      const auto* error = dynamic_cast<const Error*>(&failure);
      return error ? error->code() : GRAFT_INTERNAL;
    }
  }

  cl_device_id device_;
  OwnedContext context_;
  OwnedQueue queue_;
  Programs programs_;
  graft_opencl_queue shared_;
};

SharedQueue& device_of(void* self) { return *static_cast<SharedQueue*>(self); }

constexpr graft_device kTable{
    .size = sizeof(graft_device),
    .open = detail::create_instance<SharedQueue>,
    .close = detail::destroy_instance<SharedQueue>,
    .find_interface = [](void* self,
                         graft_str name) { return device_of(self).find_interface(view(name)); },
    .allocate =
        [](void* self, const graft_call* call, uint64_t length, void** buffer) {
          return guard(call, [&] { *buffer = device_of(self).allocate(length); });
        },
    .release = [](void*, void* buffer) { clReleaseMemObject(static_cast<cl_mem>(buffer)); },
    .upload =
        [](void* self, const graft_call* call, void* buffer, uint64_t offset, graft_bytes source) {
          return guard(
              call, [&] { device_of(self).upload(static_cast<cl_mem>(buffer), offset, source); });
        },
    .download =
        [](void* self, const graft_call* call, void* buffer, uint64_t offset, void* target,
           uint64_t length) {
          return guard(call, [&] {
            device_of(self).download(static_cast<cl_mem>(buffer), offset, target, length);
          });
        },
    .finish =
        [](void* self, const graft_call* call) {
          return guard(call, [&] { device_of(self).finish(Context(call)); });
        },
    .list_hardware = list_hardware};

}  // namespace
}  // namespace graft::opencl

GRAFT_PLUGIN(R"json({
  "name": "opencl-device",
  "version": "0.1.0",
  "abi": [1, 1],
  "description": "Memory and a queue on an OpenCL device",
  "provides": [{"kind": "device", "name": "opencl"}],
  "config": [
    {"key": "opencl.device", "type": "string", "default": "",
     "help": "A number from `graft targets`, or part of a name; by default the first GPU, or else the first device"}
  ]
})json",
             graft::Provided{GRAFT_DEVICE_INTERFACE, "opencl", &graft::opencl::kTable})
