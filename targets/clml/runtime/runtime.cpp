// The clml runtime: creates a network's operators once, and replays them on the shared queue.
#include <chrono>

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
uint64_t flops_of(const Network& network, const Operator& op) {
  const Dims& output = network.tensors[op.output].shape;
  const auto weights = op.parameters.find("weights");
  if (weights == op.parameters.end()) return element_count(output);
  const Dims& met = op.type == "conv2d_transpose" ? network.tensors[op.inputs[0]].shape : output;
  const int64_t channels = op.type == "dense" ? met.back() : met.at(1);
  return 2 * (element_count(met) / channels) *
         element_count(network.tensors[weights->second].shape);
}

uint64_t bytes_of(const Network& network, const Operator& op) {
  uint64_t bytes = network.tensors[op.output].byte_size();
  for (const TensorId id : op.inputs) bytes += network.tensors[id].byte_size();
  for (const auto& [name, id] : op.parameters) bytes += network.tensors[id].byte_size();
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
        constants_(network_.tensors.size()) {
    const std::span<const std::byte> constants = payload.section(kConstantsSection);
    const std::vector<TensorId> owners = find_owners(network_);
    std::vector<uint64_t> scratch_bytes(network_.operators.size());
    for (size_t i = 0; i < network_.operators.size(); ++i) {
      const Operator& op = network_.operators[i];
      if (owners[op.output] == owners[op.inputs[0]]) continue;
      steps_.push_back({i, library_->create(network_, op, constants, context)});
      scratch_bytes[i] = steps_.back().created.scratch_bytes;
      most_inputs_ = std::max(most_inputs_, op.inputs.size());
      for (const TensorId id : op.inputs) upload_if_constant(owners[id], constants);
    }
    plan_ = plan_memory(network_, owners, scratch_bytes);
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
    for (const auto& [index, created] : steps_) {
      const Operator& op = network_.operators[index];
      for (size_t i = 0; i < op.inputs.size(); ++i)
        state.inputs[i] = locate(op.inputs[i], state, run);
      const std::optional<size_t>& scratch = plan_.scratch_buffers[index];
      library_->enqueue(
          op, created,
          {sizeof(graft_clml_operands), state.inputs.data(), locate(op.output, state, run),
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
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Operator& op = network_.operators[steps_[i].index];
      const cl_ulong start = time_of(state.markers[i], CL_PROFILING_COMMAND_END);
      const cl_ulong end = time_of(state.markers[i + 1], CL_PROFILING_COMMAND_END);
      const std::string name = concat(op.type, ' ', network_.tensors[op.output].shape);
      run.record_kernel({.name = borrow(name),
                         .sources = borrow(op.sources),
                         .start_ns = start + to_host_clock,
                         .duration_ns = std::max(start, end) - start,
                         .flops = flops_of(network_, op),
                         .bytes = bytes_of(network_, op)});
    }
    state.markers.clear();
  }

 private:
  // An operator that has work to do, which most reshapes have not.
  struct Step {
    size_t index;
    Library::Created created;
  };

  void upload_if_constant(TensorId id, std::span<const std::byte> constants) {
    const Tensor& tensor = network_.tensors[id];
    if (!tensor.offset || constants_[id]) return;
    constants_[id] = queue_.allocate(tensor.byte_size(), CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                                     constants.data() + *tensor.offset);
  }

  graft_clml_buffer locate(TensorId id, const State& state, const Run& run) const {
    const auto [kind, index] = plan_.homes[id];
    if (kind == Home::Kind::constant) return {constants_[index].get()};
    if (kind == Home::Kind::buffer) return {state.buffers[index].get()};
    const graft_tensor& tensor = (kind == Home::Kind::input ? run.inputs() : run.outputs())[index];
    return {static_cast<cl_mem>(tensor.data), tensor.byte_offset};
  }

  void mark(State& state) const {
    cl_event marker = nullptr;
    check(clEnqueueMarkerWithWaitList(queue_.get(), 0, nullptr, &marker), "timing an operator");
    state.markers.push_back(OwnedEvent(marker));
  }

  Network network_;
  std::shared_ptr<Library> library_;
  opencl::Queue queue_;
  std::vector<OwnedMemory> constants_;  // By tensor, for those that are inputs of operators.
  std::vector<Step> steps_;
  size_t most_inputs_ = 0;
  MemoryPlan plan_;
};

}  // namespace
}  // namespace graft::clml

GRAFT_PLUGIN(R"json({
  "name": "clml-runtime",
  "version": "0.1.0",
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
