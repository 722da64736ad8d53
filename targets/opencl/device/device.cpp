// The opencl device: one context and one in-order queue, for all runtimes that name it.
#include "graft/device.hpp"

#include "opencl/api/devices.hpp"
#include "opencl/device/programs.hpp"

namespace graft::opencl {
namespace {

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

class SharedQueue {
 public:
  explicit SharedQueue(const Context& context)
      : device_(select_device(context)),
        context_(create_context(device_)),
        queue_(create_queue(context_.get(), device_)),
        programs_(context_.get(), device_),
        shared_{sizeof shared_, this, device_, context_.get(), queue_.get(), build_program} {}

  static std::vector<Hardware> list_hardware(const Context& context) {
    const std::vector<cl_device_id> devices = list_devices();
    cl_device_id chosen = select_device(context);
    std::vector<Hardware> all;
    all.reserve(devices.size());
    for (cl_device_id device : devices) {
      all.push_back({display_name(device), details_of(device), concat("opencl.device=", all.size()),
                     device == chosen});
    }
    return all;
  }

  const void* find_interface(std::string_view name) const {
    return name == GRAFT_OPENCL_QUEUE_INTERFACE ? &shared_ : nullptr;
  }

  cl_mem allocate(uint64_t length) const { return Queue(&shared_).allocate(length).release(); }
  void release(cl_mem buffer) const noexcept { OwnedMemory::deleter_type()(buffer); }

  void upload(cl_mem buffer, uint64_t offset, std::span<const std::byte> source) const {
    refuse_inherited_driver();
    check(clEnqueueWriteBuffer(queue_.get(), buffer, CL_FALSE, offset, source.size(), source.data(),
                               0, nullptr, nullptr),
          "copying ", source.size(), " bytes to the OpenCL device");
  }

  void download(cl_mem buffer, uint64_t offset, std::span<std::byte> target) const {
    refuse_inherited_driver();
    check(clEnqueueReadBuffer(queue_.get(), buffer, CL_FALSE, offset, target.size(), target.data(),
                              0, nullptr, nullptr),
          "copying ", target.size(), " bytes from the OpenCL device");
  }

  // clFinish need not report a command that ended abnormally, but a marker behind it does.
  void finish(const Context& context) {
    refuse_inherited_driver();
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
      refuse_inherited_driver();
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
             graft::device<graft::opencl::SharedQueue>("opencl"))
