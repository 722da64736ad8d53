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

class Device {
 public:
  explicit Device(const Context& context)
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
    check(clEnqueueReadBuffer(queue_.get(), buffer, CL_TRUE, offset, length, target, 0, nullptr,
                              nullptr),
          "copying ", length, " bytes from the OpenCL device");
  }

  void finish(const Context& context) {
    check(clFinish(queue_.get()), "waiting for the OpenCL device");
    programs_.store_binaries(context);
  }

 private:
  static graft_code build_program(const graft_opencl_queue* queue, const graft_call* call,
                                  graft_str source, graft_str options, cl_program* program,
                                  graft_writer cause) noexcept {
    try {
      *program = static_cast<Device*>(queue->self)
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

Device& device_of(void* self) { return *static_cast<Device*>(self); }

constexpr graft_device kTable{
    .size = sizeof(graft_device),
    .open = detail::create_instance<Device>,
    .close = detail::destroy_instance<Device>,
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
        }};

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
