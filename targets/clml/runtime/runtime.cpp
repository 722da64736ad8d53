// The clml runtime: creates a network's operators once, and replays them on the shared queue.
#include <chrono>

#include "clml/runtime/fusion.hpp"
#include "clml/runtime/library.hpp"
#include "clml/runtime/memory_plan.hpp"
#include "opencl/api/opencl.hpp"

namespace graft::clml {
namespace {

using opencl::check;
using opencl::OwnedEvent;
using opencl::OwnedMemory;

Network read_network(const Payload& payload) {
  if (payload.version() != kPayloadVersion) {
    throw unsupported("the partition has version ", payload.version(), " of the clml format, not ",
                      kPayloadVersion, "; compile the model again");
  }
  return parse_network(payload.text_section(kNetworkSection),
                       payload.section(kConstantsSection).size());
}

// Each weight meets each position of the output, or of a transposed convolution's input.
uint64_t flops_of(const Network& network, const Operator& op, const Dims& input,
                  const Dims& output) {
  const auto weights = op.parameters.find("weights");
  if (weights == op.parameters.end()) return element_count(output);
  const Dims& met = op.type == "conv2d_transpose" ? input : output;
  const int64_t channels = op.type == "dense" ? met.back() : met.at(1);
  return 2 * (element_count(met) / channels) *
         element_count(network.tensors[weights->second].shape);
}

uint64_t flops_of(const Network& network, const LibraryCall& call) {
  const Operator& op = call.op;
  const Dims& input = call.inputs[0].dims;
  if (op.type == "attention")
    return 2 * (element_count(input) + element_count(call.output.dims)) *
           call.inputs.at(1).dims.end()[-2];
  return flops_of(network, op, input, call.output.dims) +
         (op.producer
              ? flops_of(network, *op.producer, input, network.tensors[op.producer->output].shape)
              : 0);
}

uint64_t bytes_of(const Network& network, const LibraryCall& call) {
  uint64_t bytes = element_count(call.output.dims) * sizeof(float);
  for (const Placed& input : call.inputs) bytes += element_count(input.dims) * sizeof(float);
  for (const Operator* op = &call.op; op; op = op->producer.get()) {
    for (const auto& [name, id] : op->parameters) bytes += network.tensors[id].byte_size();
  }
  return bytes;
}

cl_ulong time_of(const OwnedEvent& event, cl_profiling_info moment) {
  return opencl::query<cl_ulong>(clGetEventProfilingInfo, event.get(), moment);
}

class Partition {
 public:
  struct State {
    std::vector<OwnedMemory> buffers;
    std::vector<graft_clml_buffer> inputs;  // Of the operator at hand.
    // In a profiled run: one before the first step and one after each, and when the first was made.
    std::vector<OwnedEvent> markers;
    std::chrono::steady_clock::time_point start;
  };

  static void probe(const Device& device, const Context& context) {
    Library::open(device, context);
  }

  Partition(const Payload& payload, const Context& context)
      : network_(read_network(payload)),
        library_(Library::open(payload.device(), context)),
        queue_(library_->queue()),
        schedule_(schedule_calls(
            fuse_operators(network_, library_->table().operator_types, queue_.largest_buffer()),
            library_->table().takes_strides != 0)),
        constants_(network_.tensors.size()) {
    const std::span<const std::byte> constants = payload.section(kConstantsSection);
    std::vector<uint64_t> scratch_bytes;
    for (const LibraryCall& call : schedule_.calls) {
      created_.push_back(library_->create(network_, call, constants, context));
      scratch_bytes.push_back(created_.back().scratch_bytes);
      most_inputs_ = std::max(most_inputs_, call.inputs.size());
      for (const Placed& input : call.inputs)
        upload_if_constant(schedule_.stores[input.store], constants);
    }
    plan_ = plan_memory(schedule_, scratch_bytes);
  }

  State create_state(const Context& /*context*/) const {
    opencl::refuse_inherited_driver();
    State state{.inputs = std::vector<graft_clml_buffer>(most_inputs_)};
    for (const uint64_t bytes : plan_.buffer_bytes) state.buffers.push_back(queue_.allocate(bytes));
    return state;
  }

  void run(State& state, const Run& run, const Context& /*context*/) const {
    opencl::refuse_inherited_driver();
    state.markers.clear();
    if (run.is_profiled()) {
      state.start = std::chrono::steady_clock::now();
      mark(state);
    }
    for (size_t index = 0; index < created_.size(); ++index) {
      const LibraryCall& call = schedule_.calls[index];
      for (size_t i = 0; i < call.inputs.size(); ++i)
        state.inputs[i] = locate(call.inputs[i], state, run);
      const std::optional<size_t>& scratch = plan_.scratch_buffers[index];
      library_->enqueue(
          call.op, created_[index],
          {sizeof(graft_clml_operands), state.inputs.data(), locate(call.output, state, run),
           scratch ? state.buffers[*scratch].get() : nullptr});
      if (run.is_profiled()) mark(state);
    }
  }

  // Markers time an operator whatever commands the library makes of it.
  void conclude(State& state, const Run& run, const Context& /*context*/) const {
    if (!run.is_profiled()) return;
    const uint64_t to_host_clock =
        std::chrono::nanoseconds(state.start.time_since_epoch()).count() -
        time_of(state.markers[0], CL_PROFILING_COMMAND_QUEUED);
    for (size_t i = 0; i < created_.size(); ++i) {
      const LibraryCall& call = schedule_.calls[i];
      const cl_ulong start = time_of(state.markers[i], CL_PROFILING_COMMAND_END);
      const cl_ulong end = time_of(state.markers[i + 1], CL_PROFILING_COMMAND_END);
      const std::string name = concat(call.op.type, ' ', call.output.dims);
      run.record_kernel({.name = borrow(name),
                         .sources = borrow(call.op.sources),
                         .start_ns = start + to_host_clock,
                         .duration_ns = std::max(start, end) - start,
                         .flops = flops_of(network_, call),
                         .bytes = bytes_of(network_, call)});
    }
    state.markers.clear();
  }

 private:
  void upload_if_constant(const Store& store, std::span<const std::byte> constants) {
    if (store.kind != Store::Kind::constant || constants_[store.index]) return;
    const Tensor& tensor = network_.tensors[store.index];
    constants_[store.index] =
        queue_.allocate(tensor.byte_size(), CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                        constants.data() + tensor.offset.value());
  }

  graft_clml_buffer locate(const Placed& placed, const State& state, const Run& run) const {
    const auto [kind, index, bytes] = schedule_.stores[placed.store];
    const uint64_t offset = placed.offset * sizeof(float);
    if (kind == Store::Kind::constant) return {constants_[index].get(), offset};
    if (kind == Store::Kind::temporary)
      return {state.buffers[plan_.store_buffers[placed.store].value()].get(), offset};
    const graft_tensor& tensor = (kind == Store::Kind::input ? run.inputs() : run.outputs())[index];
    return {static_cast<cl_mem>(tensor.data), tensor.byte_offset + offset};
  }

  void mark(State& state) const {
    cl_event marker = nullptr;
    check(clEnqueueMarkerWithWaitList(queue_.get(), 0, nullptr, &marker), "timing an operator");
    state.markers.push_back(OwnedEvent(marker));
  }

  Network network_;
  std::shared_ptr<Library> library_;
  opencl::Queue queue_;
  Schedule schedule_;
  std::vector<OwnedMemory> constants_;     // By tensor, for those that are inputs of operators.
  std::vector<Library::Created> created_;  // By call.
  size_t most_inputs_ = 0;
  MemoryPlan plan_;
};

}  // namespace
}  // namespace graft::clml

GRAFT_PLUGIN(R"json({
  "name": "clml-runtime",
  "version": "0.2.0",
  "abi": [1, 1],
  "description": "Drives a library of ready-made operators on the OpenCL device",
  "provides": [{"kind": "runtime", "name": "clml", "device": "opencl"}],
  "config": [
    {"key": "clml.library", "type": "string", "default": "",
     "help": "The path of the operator library; by default the bundled one"},
    {"key": "clml.tiles", "type": "string", "default": "auto",
     "help": "For the bundled library: tiles that suit a cpu or a gpu, or auto for the device's kind"},
    {"key": "clml.dense", "type": "string", "default": "auto",
     "help": "For the bundled library: clblast, own, or auto for CLBlast on all devices but CPUs"}
  ]
})json",
             graft::runtime<graft::clml::Partition>("clml"))
