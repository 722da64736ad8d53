// The opencl runtime: enqueues a partition's kernels on the shared queue, and never waits for them.
#include "graft/runtime.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>

#include "launch/size_values.hpp"
#include "opencl/api/opencl.hpp"
#include "opencl/plan.hpp"
#include "opencl/runtime/peak.hpp"

namespace graft::opencl {
namespace {

using launch::SizeValues;

constexpr cl_int kNoFailure = INT32_MAX;

uint64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Plan read_plan(const Payload& payload, cl_device_id device) {
  Plan plan = decode_plan(payload);
  const auto lacks = [&](std::string_view what) {
    return unsupported("the model was compiled for a device with ", what, ", which ",
                       device_info<std::string>(device, CL_DEVICE_NAME),
                       " lacks; compile it again for this one");
  };
  if (plan.needs_f64 && !has_extension(device, "cl_khr_fp64")) throw lacks("f64");
  const auto is_image = [](const Block& block) { return block.kind != Block::Kind::buffer; };
  if (std::ranges::any_of(plan.blocks, is_image) &&
      device_info<cl_bool>(device, CL_DEVICE_IMAGE_SUPPORT) == CL_FALSE)
    throw lacks("images");
  return plan;
}

OwnedMemory upload(const Queue& queue, const Block& block, std::span<const std::byte> weights) {
  if (block.offset < 0 || block.bytes < 0 || block.bytes > std::ssize(weights) - block.offset)
    throw invalid_input("the opencl partition's weights are cut short");
  if (block.bytes == 0) return nullptr;
  const std::byte* content = weights.data() + block.offset;
  if (block.kind == Block::Kind::buffer) {
    // A processor reads them where they lie, in the artifact's pages.
    const bool is_cpu =
        device_info<cl_device_type>(queue.device(), CL_DEVICE_TYPE) == CL_DEVICE_TYPE_CPU;
    return queue.allocate(block.bytes,
                          CL_MEM_READ_ONLY | (is_cpu ? CL_MEM_USE_HOST_PTR : CL_MEM_COPY_HOST_PTR),
                          content);
  }
  const cl_image_format format{
      CL_RGBA, static_cast<cl_channel_type>(block.kind == Block::Kind::half_image ? CL_HALF_FLOAT
                                                                                  : CL_FLOAT)};
  const cl_image_desc shape{.image_type = CL_MEM_OBJECT_IMAGE2D,
                            .image_width = kImageWidth,
                            .image_height = static_cast<size_t>(block.bytes / block.row_bytes())};
  cl_int status = CL_SUCCESS;
  OwnedMemory image(clCreateImage(queue.context(), CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, &format,
                                  &shape, const_cast<std::byte*>(content), &status));
  check(status, "allocating an image of ", block.bytes, " bytes on the OpenCL device");
  return image;
}

// A model's partitions see their source at one address, and share its program.
std::shared_ptr<const OwnedProgram> program_for(const Queue& queue, std::string_view source,
                                                const Context& context) {
  struct Entry {
    std::mutex building;
    OwnedProgram program;
  };
  // An entry ends with its last partition, and so before either address can be used again.
  static std::mutex mutex;
  static std::map<std::pair<const void*, const void*>, std::weak_ptr<Entry>> entries;
  std::unique_lock lock(mutex);
  std::erase_if(entries, [](const auto& known) { return known.second.expired(); });
  std::weak_ptr<Entry>& known = entries[{queue.get(), source.data()}];
  std::shared_ptr<Entry> entry = known.lock();
  if (!entry) known = entry = std::make_shared<Entry>();
  lock.unlock();

  const std::lock_guard building(entry->building);
  if (!entry->program)
    entry->program = queue.build(source, kernel_build_options(queue.device()), context);
  return {entry, &entry->program};
}

class Partition {
 public:
  // A kernel object holds its arguments, so each step of each concurrent run has its own.
  struct Launch {
    OwnedKernel kernel;
    size_t group_size;
    OwnedEvent event;  // Only in a profile.
  };

  struct GrowingBuffer {
    OwnedMemory memory;
    int64_t bytes = 0;
  };

  struct State {
    SizeValues sizes;
    std::vector<GrowingBuffer> arenas;
    GrowingBuffer scratch;
    OwnedMemory status;
    std::unique_ptr<cl_int> failed_step = std::make_unique<cl_int>(kNoFailure);
    std::vector<Launch> launches;
    uint64_t start_ns = 0;
  };

  Partition(const Payload& payload, const Context& context)
      : queue_(payload), plan_(read_plan(payload, queue_.device())) {
    if (plan_.steps.empty()) return;
    program_ = program_for(queue_, payload.text_section("source"), context);
    for (const Block& block : plan_.blocks)
      weights_.push_back(upload(queue_, block, payload.section("weights")));
    // A device that is too small refuses the load, and not the first run.
    for (const int64_t bytes : plan_.arenas) {
      if (bytes > 0) queue_.require_buffer(bytes);
    }
    for (const Step& step : plan_.steps) {
      const OwnedKernel kernel = create_kernel(program_->get(), kernel_name(step.kernel));
      group_sizes_.push_back(group_size_for(step, kernel.get()));
    }
  }

  State create_state(const Context& /*context*/) const {
    refuse_inherited_driver();
    State state;
    if (std::ranges::any_of(plan_.steps, &Step::may_fail))
      state.status = queue_.allocate(sizeof(cl_int));
    state.arenas.resize(plan_.arenas.size());
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      state.launches.push_back(
          {create_kernel(program_->get(), kernel_name(plan_.steps[i].kernel)), group_sizes_[i]});
    }
    return state;
  }

  void run(State& state, const Run& run, const Context& context) const {
    refuse_inherited_driver();
    state.sizes.update(plan_.formulas, run.symbols(), [&] { lay_out(state); });
    if (state.status) {
      check(clEnqueueWriteBuffer(queue_.get(), state.status.get(), CL_FALSE, 0, sizeof kNoFailure,
                                 &kNoFailure, 0, nullptr, nullptr),
            "resetting the kernels' status");
    }
    state.start_ns = now_ns();
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      context.throw_if_cancelled();
      enqueue(plan_.steps[i], state.launches[i], state.sizes, run);
    }
    if (state.status) {
      check(clEnqueueReadBuffer(queue_.get(), state.status.get(), CL_FALSE, 0, sizeof(cl_int),
                                state.failed_step.get(), 0, nullptr, nullptr),
            "reading the kernels' status");
    }
  }

  void conclude(State& state, const Run& run, const Context& /*context*/) const {
    if (*state.failed_step != kNoFailure)
      throw plan_.steps.at(*state.failed_step).index_out_of_range();
    if (run.is_profiled()) report(state, run);
  }

  bool may_tie(int64_t input, int64_t output) const { return plan_.may_tie(input, output); }

  double measure_peak(const Threads& /*threads*/) const {
    refuse_inherited_driver();
    return measure_peak_gflops(queue_);
  }

 private:
  static void bind(cl_kernel kernel, size_t argument, cl_mem memory, cl_long offset) {
    set_argument(kernel, 2 * argument, memory);
    set_argument(kernel, 2 * argument + 1, offset);
  }

  void reserve(GrowingBuffer& buffer, int64_t bytes) const {
    if (bytes <= buffer.bytes) return;
    // With room to spare, since a decoder's shapes grow at each step.
    if (buffer.memory)
      bytes = std::max(bytes, std::min<int64_t>(bytes + bytes / 4, queue_.largest_buffer()));
    buffer = {};
    buffer = {queue_.allocate(bytes), bytes};
  }

  // For a first run, or one with other shapes than the last.
  void lay_out(State& state) const {
    int64_t scratch_bytes = 0;
    for (const Step& step : plan_.steps)
      scratch_bytes =
          std::max(scratch_bytes, state.sizes(step.scratch_bytes) * state.sizes(step.work_items));
    for (size_t i = 0; i < plan_.arenas.size(); ++i)
      reserve(state.arenas[i], state.sizes(plan_.arenas[i]));
    reserve(state.scratch, scratch_bytes);
    for (size_t i = 0; i < plan_.steps.size(); ++i) set_own_arguments(state, i);
  }

  // All but the caller's tensors.
  void set_own_arguments(const State& state, size_t number) const {
    const Step& step = plan_.steps[number];
    cl_kernel kernel = state.launches[number].kernel.get();
    for (size_t i = 0; i < step.arguments.size(); ++i) {
      const auto [space, index, offset] = step.arguments[i];
      if (space == Address::Space::arena)
        bind(kernel, i, state.arenas.at(index).memory.get(), state.sizes(offset));
      if (space == Address::Space::weights)
        bind(kernel, i, weights_.at(index).get(), state.sizes(offset));
    }
    cl_uint next = 2 * step.arguments.size();
    for (const int64_t size : step.sizes) set_argument<cl_long>(kernel, next++, state.sizes(size));
    set_argument<cl_long>(kernel, next++, state.sizes(step.tasks));
    if (step.scratch_bytes != 0) {
      set_argument(kernel, next++, state.scratch.memory.get());
      set_argument<cl_long>(kernel, next++, state.sizes(step.scratch_bytes));
    }
    if (step.may_fail) {
      set_argument(kernel, next++, state.status.get());
      set_argument(kernel, next, static_cast<cl_int>(number));
    }
  }

  size_t group_size_for(const Step& step, cl_kernel kernel) const {
    cl_device_id device = queue_.device();
    const size_t limit = largest_group_of(kernel, device);
    size_t size = step.group_size;
    while (size > std::max<size_t>(1, limit) && !step.has_fixed_group) size /= 2;
    if (size > limit) {
      throw unsupported("the kernel '", step.name, "' has work-groups of ", size,
                        ", and the device runs it with at most ", limit,
                        "; compile the model with --config opencl.max_work_group=", limit);
    }
    const auto local_bytes =
        query<cl_ulong>(clGetKernelWorkGroupInfo, kernel, device, CL_KERNEL_LOCAL_MEM_SIZE);
    if (local_bytes > device_info<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE)) {
      throw unsupported("the kernel '", step.name, "' needs ", local_bytes,
                        " bytes of local memory, more than the device has; compile the model "
                        "again for this one");
    }
    return size;
  }

  void enqueue(const Step& step, Launch& launch, const SizeValues& sizes, const Run& run) const {
    launch.event.reset();
    const size_t work_items = sizes(step.work_items);
    if (work_items == 0 || step.is_needless(run.inputs(), run.outputs())) return;
    for (size_t i = 0; i < step.arguments.size(); ++i) {
      if (!step.arguments[i].is_callers()) continue;
      const auto [space, index, offset] = step.arguments[i];
      const graft_tensor& tensor =
          (space == Address::Space::input ? run.inputs() : run.outputs())[index];
      bind(launch.kernel.get(), i, static_cast<cl_mem>(tensor.data),
           tensor.byte_offset + sizes(offset));
    }

    cl_event event = nullptr;
    check(clEnqueueNDRangeKernel(queue_.get(), launch.kernel.get(), 1, nullptr, &work_items,
                                 &launch.group_size, 0, nullptr,
                                 run.is_profiled() ? &event : nullptr),
          "launching the kernel '", step.name, "'");
    launch.event.reset(event);
  }

  void report(const State& state, const Run& run) const {
    // The device's clock has an origin of its own.
    cl_ulong origin = 0;
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      const Step& step = plan_.steps[i];
      cl_event event = state.launches[i].event.get();
      if (!event) continue;
      if (origin == 0) origin = time_of(event, CL_PROFILING_COMMAND_QUEUED);
      const cl_ulong start = time_of(event, CL_PROFILING_COMMAND_START);
      run.record_kernel({.name = borrow(step.name),
                         .sources = borrow(step.sources),
                         .start_ns = state.start_ns + (start - origin),
                         .duration_ns = time_of(event, CL_PROFILING_COMMAND_END) - start,
                         .flops = static_cast<uint64_t>(state.sizes(step.flops)),
                         .bytes = static_cast<uint64_t>(state.sizes(step.bytes))});
    }
  }

  Queue queue_;
  Plan plan_;
  std::shared_ptr<const OwnedProgram> program_;
  std::vector<OwnedMemory> weights_;
  std::vector<size_t> group_sizes_;  // Of each step.
};

}  // namespace
}  // namespace graft::opencl

GRAFT_PLUGIN(R"json({
  "name": "opencl-runtime",
  "version": "0.1.0",
  "abi": [1, 1],
  "op_set": 1,
  "symbolic_extents": true,
  "description": "Runs the kernels that the opencl codegen generates",
  "provides": [{"kind": "runtime", "name": "opencl", "device": "opencl", "own_threads": true}]
})json",
             graft::runtime<graft::opencl::Partition>("opencl"))
