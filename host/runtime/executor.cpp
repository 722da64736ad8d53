#include "runtime/executor.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/control_flow.hpp"
#include "runtime/state.hpp"
#include "runtime/tensors.hpp"

namespace graft::host {
namespace {

const Extension& find_for_program(const Registry& registry, Kind kind, const std::string& name) {
  try {
    const Extension& extension = registry.get(kind, name);
    extension.check_table();
    return extension;
  } catch (const Error& error) {
    throw unsupported("the model needs the ", kind, " '", name, "': ", error.what());
  }
}

// Such as "f32[batch, 3]".
std::string describe_port(const Port& port, const Type& type) {
  Names axes;
  for (size_t i = 0; i < type.shape.size(); ++i)
    axes.push_back(type.shape[i] < 0 ? port.axes[i].name : concat(type.shape[i]));
  return concat(type.dtype, axes);
}

}  // namespace

void check_tensor(const graft_tensor& given, std::string_view role, const Port& port,
                  const Tensor& expected) try {
  if (port.is_bound && !given.data) return;
  check_layout(given);
  if (!fits_type(given, expected.type)) {
    throw invalid_input("the model has ", describe_port(port, expected.type),
                        ", and the tensor is ", type_of(given));
  }
  if (std::count(given.shape, given.shape + given.rank, 0) > 0) return;
  if (!given.data) throw invalid_input("the tensor has no data");
  if (port.is_bound && std::memcmp(address_of(given), expected.constant->bytes().data(),
                                   expected.type.byte_size()) != 0) {
    std::vector<double> numbers(element_count(expected.type.shape));
    for (int64_t i = 0; i < std::ssize(numbers); ++i)
      numbers[i] = load_element<double>(expected.type.dtype, expected.constant->bytes().data(), i);
    throw invalid_input("it decides a shape, and the model was compiled for the value ", numbers,
                        "; compile it again for another");
  }
} catch (const Error& error) {
  throw Error(error.code(), concat(role, " '", port.name, "': ", error.what()));
}

// All that one run writes, apart from the caller's outputs.
class Executor::Frame {
 public:
  Frame(Executor& executor, const Plan& plan, std::span<Carried> carried = {})
      : executor_(executor),
        plan_(plan),
        carried_(carried),
        program_(executor.program_),
        sizes_(program_),
        is_busy_(executor.devices_.size()),
        outputs_(program_.outputs.size()),
        buffers_(plan.buffers.size()) {
    for (size_t i = 0; i < buffers_.size(); ++i) {
      const auto [device, size] = plan.buffers[i];
      if (size != kOpenSize) buffers_[i] = executor.allocate(device, size);
    }
    try {
      auto loaded = executor.partitions_.begin();
      auto bodies = executor.bodies_.begin();
      for (const Partition& partition : program_.partitions) {
        Stage& stage = stages_.emplace_back();
        stage.arguments = {describe(partition.inputs), describe(partition.outputs),
                           partition.symbols};
        if (partition.bodies.empty()) {
          stage.partition = &*loaded++;
          stage.state = stage.partition->create_state();
        } else {
          stage.control = std::make_unique<ControlFlow>(partition, *bodies++);
        }
      }
    } catch (...) {
      executor.drain_devices();
      throw;
    }
  }

  void run(const graft_run_options& options) {
    options_ = &options;
    inputs_.assign(options.inputs, options.inputs + options.input_count);
    for (const Carried& one : carried_) inputs_[one.input] = one.tensor();
    for (size_t i = 0; i < earlier_failures_.size(); ++i)
      earlier_failures_[i] = executor_.devices_[i]->failure_count();
    try {
      start();
      for (size_t i = 0; i < stages_.size(); ++i) run_stage(i);
      copy(plan_.final_transfers);
      for (DeviceId device = 0; device < std::ssize(is_busy_); ++device) wait_for(device);
    } catch (...) {
      // Queued work must not touch the caller's memory after the run has returned.
      executor_.drain_devices();
      for (Stage& stage : stages_) stage.is_in_flight = false;
      outgrown_.clear();
      throw;
    }
    outgrown_.clear();
    for (Carried& one : carried_) {
      if (outputs_[one.output] != one.held.address) std::swap(one.held, one.spare);
      one.type.shape = sizes_.dims(program_.outputs[one.output].tensor);
    }
  }

 private:
  // It has either a partition or control flow.
  struct Stage {
    const LoadedPartition* partition = nullptr;
    std::unique_ptr<ControlFlow> control;
    Loan state;
    Arguments arguments;
    bool is_in_flight = false;
  };

  // Room to spare keeps a decoder, whose tensors grow at each step, from allocating at each.
  void reserve(const Place& place, TensorId tensor) {
    if (place.kind == Place::Kind::buffer)
      reserve(buffers_[place.index], place.device, sizes_.byte_count(tensor));
  }

  void reserve(Memory& memory, DeviceId device, size_t size) {
    if (size <= memory.size) return;
    Memory larger;
    try {
      larger = executor_.allocate(device, std::max(size, memory.size + (memory.size / 2)));
    } catch (const Error&) {  // The room to spare may be past a device's limit.
      larger = executor_.allocate(device, size);
    }
    outgrown_.push_back(std::exchange(memory, std::move(larger)).loan);
  }

  graft_tensor describe(TensorId id) const {
    return {.memory = GRAFT_MEMORY_HOST,
            .rank = static_cast<int32_t>(sizes_.dims(id).size()),
            .dtype = to_c(program_.tensors[id].type.dtype),
            .shape = sizes_.dims(id).data()};
  }

  std::vector<graft_tensor> describe(const std::vector<TensorId>& ids) const {
    std::vector<graft_tensor> tensors(ids.size());
    for (size_t i = 0; i < ids.size(); ++i) tensors[i] = describe(ids[i]);
    return tensors;
  }

  void start() {
    const Agendum& agendum = executor_.agenda_[kStart];
    for (const size_t index : agendum.symbols) {
      const Symbol& symbol = program_.symbols[index];
      if (symbol.axis == Symbol::kDrawn) sizes_.draw(index);
      if (symbol.axis < 0) continue;
      const auto port = std::ranges::find(program_.inputs, symbol.tensor, &Port::tensor);
      sizes_.bind(index, inputs_[port - program_.inputs.begin()].shape[symbol.axis]);
    }
    read(plan_.first_readings);
    sizes_.compute(agendum);
    for (size_t i = 0; i < program_.inputs.size() && !program_.symbols.empty(); ++i) {
      if (!program_.inputs[i].is_bound)
        sizes_.check_shape(program_.inputs[i], "input", inputs_[i].shape);
    }
    settle(agendum);
  }

  void read(const std::vector<Reading>& readings) {
    for (const auto& [symbol, place] : readings)
      sizes_.bind(symbol, load_element<int64_t>(DType::i64, address(place), 0));
  }

  void settle(const Agendum& agendum) {
    sizes_.settle(agendum);
    for (const size_t index : agendum.outputs) outputs_[index] = obtain_output(index);
  }

  void* obtain_output(size_t index) {
    const Port& port = program_.outputs[index];
    if (const auto one = std::ranges::find(carried_, index, &Carry::output);
        one != carried_.end()) {
      if (one->may_tie && one->type.shape == sizes_.dims(port.tensor)) return one->held.address;
      reserve(one->spare, one->home, std::max<size_t>(sizes_.byte_count(port.tensor), 1));
      return one->spare.address;
    }
    const graft_allocator& allocator = options_->allocator;
    if (!allocator.allocate) {
      if (!program_.symbols.empty())
        sizes_.check_shape(port, "output", options_->outputs[index].shape);
      return address_of(options_->outputs[index]);
    }
    graft_tensor tensor = describe(port.tensor);
    const size_t size = sizes_.byte_count(port.tensor);
    tensor.data = allocator.allocate(allocator.self, index, &tensor, size);
    if (size > 0 && !tensor.data)
      throw usage_error("output '", port.name, "': the allocator gave no memory for ", size,
                        " bytes");
    if (reinterpret_cast<uintptr_t>(tensor.data) % byte_width(static_cast<DType>(tensor.dtype)) !=
        0)
      throw usage_error("output '", port.name, "': the allocator's memory is not aligned");
    return tensor.data;
  }

  void run_stage(size_t index) {
    throw_if_requested(options_->cancellation);
    const Partition& partition = program_.partitions[index];
    const Step& step = plan_.steps[index];
    copy(step.transfers);
    locate(stages_[index].arguments.inputs, partition.inputs, step.inputs);
    if (stages_[index].control) {
      run_control_flow(index);
    } else {
      run_partition(stages_[index], partition, step);
    }
    if (step.readings.empty()) return;
    copy(step.transfers_for_readings);
    read(step.readings);
    sizes_.compute(executor_.agenda_[when_written(index)]);
    settle(executor_.agenda_[when_written(index)]);
  }

  void run_partition(Stage& stage, const Partition& partition, const Step& step) {
    const auto is_empty = [&](TensorId tensor) { return sizes_.byte_count(tensor) == 0; };
    if (std::ranges::all_of(partition.outputs, is_empty)) return;
    locate(stage.arguments.outputs, partition.outputs, step.outputs);
    std::ranges::transform(partition.symbols, stage.arguments.symbols.begin(),
                           [&](int64_t symbol) { return sizes_.value(symbol); });
    stage.partition->run(stage.state.get(), stage.arguments, *options_);
    if (step.device == kHostMemory) return conclude(stage);
    is_busy_[step.device] = true;
    stage.is_in_flight = true;
  }

  void run_control_flow(size_t index) {
    const std::vector<TensorId>& ids = program_.partitions[index].outputs;
    Arguments& arguments = stages_[index].arguments;
    const auto results = stages_[index].control->run(arguments.inputs, *options_);
    const auto require = [](bool fits) {
      if (!fits)
        throw invalid_input("a result of if or loop does not have the type that is stated");
    };
    for (size_t i = 0; i < ids.size(); ++i)
      require(fits_type(results[i], program_.tensors[ids[i]].type));

    const Agendum& agendum = executor_.agenda_[when_shaped(index)];
    for (const size_t symbol : agendum.symbols) {
      const auto result = std::ranges::find(ids, program_.symbols[symbol].tensor) - ids.begin();
      sizes_.bind(symbol, results[result].shape[program_.symbols[symbol].axis]);
    }
    sizes_.compute(agendum);
    settle(agendum);
    locate(arguments.outputs, ids, plan_.steps[index].outputs);
    for (size_t i = 0; i < ids.size(); ++i) {
      require(
          std::ranges::equal(sizes_.dims(ids[i]), std::span(results[i].shape, results[i].rank)));
      if (const size_t size = sizes_.byte_count(ids[i]))
        std::memcpy(arguments.outputs[i].data, address_of(results[i]), size);
    }
  }

  void conclude(Stage& stage) {
    stage.is_in_flight = false;
    stage.partition->conclude(stage.state.get(), stage.arguments, *options_);
  }

  void wait_for(DeviceId device) {
    if (!is_busy_[device]) return;
    executor_.devices_[device]->finish(earlier_failures_[device]);
    is_busy_[device] = false;
    for (size_t i = 0; i < stages_.size(); ++i) {
      if (stages_[i].is_in_flight && plan_.steps[i].device == device) conclude(stages_[i]);
    }
  }

  void locate(std::vector<graft_tensor>& tensors, const std::vector<TensorId>& ids,
              const std::vector<Place>& places) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      reserve(places[i], ids[i]);
      const bool is_empty = sizes_.byte_count(ids[i]) == 0;
      tensors[i].data = address(is_empty ? Place{.device = places[i].device} : places[i]);
      tensors[i].memory = places[i].device == kHostMemory ? GRAFT_MEMORY_HOST : GRAFT_MEMORY_DEVICE;
    }
  }

  void* address(const Place& place) const {
    alignas(GRAFT_ALIGNMENT) static std::byte nothing;
    switch (place.kind) {
      case Place::Kind::input: return address_of(inputs_[place.index]);
      case Place::Kind::output: return outputs_[place.index];
      case Place::Kind::buffer: return buffers_[place.index].address;
      case Place::Kind::constant:
        return const_cast<std::byte*>(program_.tensors[place.index].constant->bytes().data());
      case Place::Kind::empty: break;
    }
    return place.device == kHostMemory ? &nothing : nullptr;
  }

  // All downloads come first, so that they share one wait for each device.
  void copy(const std::vector<Transfer>& transfers) {
    for (const auto& [from, to, tensor] : transfers) {
      reserve(to, tensor);
      const size_t size = sizes_.byte_count(tensor);
      if (from.device == kHostMemory || size == 0) continue;
      executor_.devices_[from.device]->download(address(from), address(to), size);
      is_busy_[from.device] = true;
    }
    for (const Transfer& transfer : transfers) {
      if (transfer.from.device != kHostMemory) wait_for(transfer.from.device);
    }
    for (const auto& [from, to, tensor] : transfers) {
      const size_t size = sizes_.byte_count(tensor);
      if (size == 0) continue;
      if (to.device != kHostMemory) {
        executor_.devices_[to.device]->upload(address(to), address(from), size);
        is_busy_[to.device] = true;
      } else if (from.device == kHostMemory) {
        std::memcpy(address(to), address(from), size);
      }
    }
  }

  const Executor& executor_;
  const Plan& plan_;
  std::span<Carried> carried_;
  const Program& program_;
  Sizes sizes_;
  const graft_run_options* options_ = nullptr;
  std::vector<uint64_t> earlier_failures_ = std::vector<uint64_t>(executor_.devices_.size());
  std::vector<bool>
      is_busy_;  // By device: whether this run has enqueued work since it last waited.
  std::vector<graft_tensor> inputs_;
  std::vector<void*> outputs_;
  std::vector<Memory> buffers_;
  std::vector<Loan> outgrown_;  // Queued work may use them until the run ends.
  std::vector<Stage> stages_;
};

Executor::Executor(const PassContext& context, const Program& program, size_t thread_count,
                   const OpenDevices& opened)
    : context_(context),
      program_(program),
      threads_(thread_count),
      agenda_(draw_up_agenda(program)) {
  std::map<const Extension*, DeviceId> prepared;
  try {
    for (const Partition& partition : program.partitions) {
      if (!partition.bodies.empty()) {
        places_.push_back(kHostMemory);
        continue;
      }
      const Extension& runtime =
          find_for_program(*context.registry, Kind::runtime, partition.backend);
      if (!prepared.contains(&runtime)) prepared[&runtime] = prepare(runtime, opened);
      const DeviceId device = places_.emplace_back(prepared[&runtime]);
      partitions_.emplace_back(context, runtime, partition, threads_,
                               device == kHostMemory ? nullptr : devices_[device].get());
    }
    OpenDevices shared = opened;
    for (const auto& device : devices_) shared[device->name()] = device;
    for (const Partition& partition : program.partitions) {
      if (!partition.bodies.empty()) bodies_.emplace_back();
      for (const Program& body : partition.bodies)
        bodies_.back().emplace_back(context, body, thread_count, shared);
    }
    plan_ = plan_memory(program, places_);
  } catch (...) {
    drain_devices();
    throw;
  }
}

// A load may have left uploads in the queue.
Executor::~Executor() { drain_devices(); }

DeviceId Executor::prepare(const Extension& runtime, const OpenDevices& opened) {
  try {
    const std::string& name = runtime.provision().device;
    const DeviceId device = name.empty() ? kHostMemory : open_device(name, opened);
    probe(context_, runtime, device == kHostMemory ? nullptr : devices_[device].get());
    return device;
  } catch (const Error& error) {
    throw Error(error.code(), concat("the model was compiled for the backend '", runtime.name(),
                                     "', which cannot run here: ", error.what()));
  }
}

DeviceId Executor::open_device(const std::string& name, const OpenDevices& opened) {
  for (DeviceId id = 0; id < std::ssize(devices_); ++id) {
    if (devices_[id]->name() == name) return id;
  }
  const auto found = opened.find(name);
  devices_.push_back(found != opened.end() && found->second
                         ? found->second
                         : std::make_shared<const Device>(
                               context_, find_for_program(*context_.registry, Kind::device, name)));
  return static_cast<DeviceId>(devices_.size()) - 1;
}

Memory Executor::allocate(DeviceId device, size_t size) const {
  if (device != kHostMemory) {
    const Loan loan = devices_[device]->allocate(size);
    return {loan, loan.get(), size};
  }
  std::byte* bytes = nullptr;
  const Constant block = Constant::allocate(size, &bytes);
  return {std::const_pointer_cast<void>(block.owner()), bytes, size};
}

// That of the partition that writes the output, unless the host needs either tensor too.
Carried Executor::find_home(const Carry& ports) const {
  if (ports.input >= program_.inputs.size() || ports.output >= program_.outputs.size())
    throw usage_error("the model has no input ", ports.input, " or no output ", ports.output);
  Carried carried{ports};
  const TensorId past = program_.inputs[carried.input].tensor;
  const TensorId present = program_.outputs[carried.output].tensor;
  const auto is_element = [&](const Symbol& one) {
    return one.tensor == past && one.axis == Measure::kElement;
  };
  if (std::ranges::count(program_.outputs, present, &Port::tensor) > 1 ||
      std::ranges::count(program_.outputs, past, &Port::tensor) > 0 ||
      std::ranges::any_of(program_.symbols, is_element))
    return carried;
  const auto reads = [&](const Partition& one) { return std::ranges::count(one.inputs, past) > 0; };
  auto loaded = partitions_.begin();
  for (size_t i = 0; i < places_.size(); ++i) {
    const Partition& one = program_.partitions[i];
    if (!one.bodies.empty()) continue;
    const LoadedPartition& runtime = *loaded++;
    const size_t output = std::ranges::find(one.outputs, present) - one.outputs.begin();
    if (output == one.outputs.size()) continue;
    carried.home = places_[i];
    carried.may_tie =
        reads(one) && std::ranges::count_if(program_.partitions, reads) == 1 &&
        runtime.may_tie(std::ranges::find(one.inputs, past) - one.inputs.begin(), output);
  }
  return carried;
}

void Executor::drain_devices() const {
  for (const auto& device : devices_) device->drain();
}

void Executor::run(const graft_run_options& options) {
  graft_state* state = options.state;
  if (state && state->executor.get() != this) throw usage_error("the state is another model's");
  check_arguments(options);
  if (state) {
    if (!state->frame) state->frame = std::make_shared<Frame>(*this, state->plan, state->tensors);
    return state->frame->run(options);
  }
  std::list<Frame> taken;  // Splicing moves a frame without allocating.
  {
    const std::lock_guard lock(mutex_);
    if (!idle_frames_.empty()) taken.splice(taken.end(), idle_frames_, idle_frames_.begin());
  }
  if (taken.empty()) taken.emplace_back(*this, plan_);
  const auto give_back = [this](std::list<Frame>* frames) {
    const std::lock_guard lock(mutex_);
    idle_frames_.splice(idle_frames_.begin(), *frames);
  };
  const std::unique_ptr<std::list<Frame>, decltype(give_back)> loan(&taken, give_back);
  taken.front().run(options);
}

void Executor::check_arguments(const graft_run_options& options) const {
  const auto check = [&](std::string_view role, const std::vector<Port>& ports,
                         const graft_tensor* given, uint64_t count, size_t Carry::* side) {
    if (count != ports.size() || (count > 0 && !given))
      throw usage_error("the model has ", counted(ports.size(), role), ", and got ",
                        given ? count : 0);
    for (size_t i = 0; i < count; ++i) {
      if (!options.state || std::ranges::count(options.state->tensors, i, side) == 0)
        check_tensor(given[i], role, ports[i], program_.tensors[ports[i].tensor]);
    }
  };
  check("input", program_.inputs, options.inputs, options.input_count, &Carry::input);
  if (!options.allocator.allocate)
    check("output", program_.outputs, options.outputs, options.output_count, &Carry::output);
}

double Executor::measure_peak(std::string_view backend) const {
  for (const LoadedPartition& partition : partitions_) {
    if (partition.backend() == backend) return partition.measure_peak();
  }
  throw unsupported("no part of the model runs on '", backend, "'");
}

}  // namespace graft::host
