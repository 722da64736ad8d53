#include "runtime/executor.hpp"

#include <algorithm>
#include <cstring>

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

void check_tensor(const graft_tensor& given, const Port& port, const Tensor& expected) {
  if (port.is_bound && !given.data) return;
  check_layout(given);
  if (!has_type(given, expected.type))
    throw invalid_input("the model has ", expected.type, ", and the tensor is ", type_of(given));
  const size_t size = expected.type.byte_size();
  if (size == 0) return;
  if (!given.data) throw invalid_input("the tensor has no data");
  if (port.is_bound &&
      std::memcmp(address_of(given), expected.constant->bytes().data(), size) != 0) {
    std::vector<double> numbers(element_count(expected.type.shape));
    for (int64_t i = 0; i < std::ssize(numbers); ++i)
      numbers[i] = load_element<double>(expected.type.dtype, expected.constant->bytes().data(), i);
    throw invalid_input("it decides a shape, and the model was compiled for the value ", numbers,
                        "; compile it again for another");
  }
}

}  // namespace

// All that one run writes, apart from the caller's outputs.
class Executor::Frame {
 public:
  explicit Frame(const Executor& executor)
      : executor_(executor), is_busy_(executor.devices_.size()) {
    for (const auto& [device, size] : executor.plan_.buffers) {
      std::byte* bytes = nullptr;
      buffers_.push_back(device == kHostMemory ? std::const_pointer_cast<void>(
                                                     Constant::allocate(size, &bytes).owner())
                                               : executor.devices_[device]->allocate(size));
      addresses_.push_back(bytes ? bytes : buffers_.back().get());
    }
    try {
      auto partition = executor.program_.partitions.begin();
      for (const LoadedPartition& loaded : executor.partitions_) {
        stages_.push_back({&loaded, loaded.create_state(), describe(partition->inputs),
                           describe(partition->outputs)});
        ++partition;
      }
    } catch (...) {
      executor.drain_devices();
      throw;
    }
  }

  void run(const graft_run_options& options) {
    options_ = &options;
    try {
      for (size_t i = 0; i < stages_.size(); ++i) run_stage(stages_[i], executor_.plan_.steps[i]);
      copy(executor_.plan_.final_transfers);
      for (DeviceId device = 0; device < std::ssize(is_busy_); ++device) wait_for(device);
    } catch (...) {
      // Queued work must not touch the caller's memory after the run has returned.
      executor_.drain_devices();
      for (Stage& stage : stages_) stage.is_in_flight = false;
      throw;
    }
  }

 private:
  struct Stage {
    const LoadedPartition* partition;
    Loan state;
    std::vector<graft_tensor> inputs;
    std::vector<graft_tensor> outputs;
    bool is_in_flight = false;
  };

  std::vector<graft_tensor> describe(const std::vector<TensorId>& ids) const {
    std::vector<graft_tensor> tensors;
    tensors.reserve(ids.size());
    for (const TensorId id : ids) {
      const Type& type = executor_.program_.tensors[id].type;
      tensors.push_back({.rank = static_cast<int32_t>(type.shape.size()),
                         .dtype = to_c(type.dtype),
                         .shape = type.shape.data()});
    }
    return tensors;
  }

  void run_stage(Stage& stage, const Step& step) {
    throw_if_requested(options_->cancellation);
    copy(step.transfers);
    locate(stage.inputs, step.inputs);
    locate(stage.outputs, step.outputs);
    stage.partition->run(stage.state.get(), stage.inputs, stage.outputs, *options_);
    if (step.device == kHostMemory) return conclude(stage);
    is_busy_[step.device] = true;
    stage.is_in_flight = true;
  }

  void conclude(Stage& stage) {
    stage.is_in_flight = false;
    stage.partition->conclude(stage.state.get(), stage.inputs, stage.outputs, *options_);
  }

  void wait_for(DeviceId device) {
    if (!is_busy_[device]) return;
    executor_.devices_[device]->finish();
    is_busy_[device] = false;
    for (size_t i = 0; i < stages_.size(); ++i) {
      if (stages_[i].is_in_flight && executor_.plan_.steps[i].device == device)
        conclude(stages_[i]);
    }
  }

  void locate(std::vector<graft_tensor>& tensors, const std::vector<Place>& places) const {
    for (size_t i = 0; i < tensors.size(); ++i) {
      tensors[i].data = address(places[i]);
      tensors[i].memory = places[i].device == kHostMemory ? GRAFT_MEMORY_HOST : GRAFT_MEMORY_DEVICE;
    }
  }

  void* address(const Place& place) const {
    alignas(GRAFT_ALIGNMENT) static std::byte nothing;
    switch (place.kind) {
      case Place::Kind::input: return address_of(options_->inputs[place.index]);
      case Place::Kind::output: return address_of(options_->outputs[place.index]);
      case Place::Kind::buffer: return addresses_[place.index];
      case Place::Kind::constant:
        return const_cast<std::byte*>(
            executor_.program_.tensors[place.index].constant->bytes().data());
      case Place::Kind::empty: break;
    }
    return place.device == kHostMemory ? &nothing : nullptr;
  }

  // All downloads come first, so that they share one wait for each device.
  void copy(const std::vector<Transfer>& transfers) {
    for (const auto& [from, to, size] : transfers) {
      if (from.device == kHostMemory) continue;
      executor_.devices_[from.device]->download(address(from), address(to), size);
      is_busy_[from.device] = true;
    }
    for (const Transfer& transfer : transfers) {
      if (transfer.from.device != kHostMemory) wait_for(transfer.from.device);
    }
    for (const auto& [from, to, size] : transfers) {
      if (to.device != kHostMemory) {
        executor_.devices_[to.device]->upload(address(to), address(from), size);
      } else if (from.device == kHostMemory) {
        std::memcpy(address(to), address(from), size);
      }
    }
  }

  const Executor& executor_;
  const graft_run_options* options_ = nullptr;
  std::vector<bool>
      is_busy_;  // By device: whether this run has enqueued work since it last waited.
  std::vector<Loan> buffers_;
  std::vector<void*> addresses_;
  std::vector<Stage> stages_;
};

Executor::Executor(const PassContext& context, const Program& program, size_t thread_count,
                   const OpenDevices& opened)
    : context_(context), program_(program), threads_(thread_count) {
  std::map<const Extension*, DeviceId> prepared;
  std::vector<DeviceId> devices;
  try {
    for (const Partition& partition : program.partitions) {
      const Extension& runtime =
          find_for_program(*context.registry, Kind::runtime, partition.backend);
      if (!prepared.contains(&runtime)) prepared[&runtime] = prepare(runtime, opened);
      const DeviceId device = devices.emplace_back(prepared[&runtime]);
      partitions_.emplace_back(context, runtime, partition, threads_,
                               device == kHostMemory ? nullptr : devices_[device].get());
    }
    plan_ = plan_memory(program, devices);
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

void Executor::drain_devices() const {
  for (const auto& device : devices_) device->drain();
}

void Executor::run(const graft_run_options& options) {
  check_arguments(options);
  std::list<Frame> taken;  // Splicing moves a frame without allocating.
  {
    const std::lock_guard lock(mutex_);
    if (!idle_frames_.empty()) taken.splice(taken.end(), idle_frames_, idle_frames_.begin());
  }
  if (taken.empty()) taken.emplace_back(*this);
  const auto give_back = [&] {
    const std::lock_guard lock(mutex_);
    idle_frames_.splice(idle_frames_.begin(), taken);
  };
  try {
    taken.front().run(options);
  } catch (...) {
    give_back();
    throw;
  }
  give_back();
}

void Executor::check_arguments(const graft_run_options& options) const {
  const auto check = [&](std::string_view role, const std::vector<Port>& ports,
                         const graft_tensor* given, uint64_t count) {
    if (count != ports.size() || (count > 0 && !given))
      throw usage_error("the model has ", counted(ports.size(), role), ", and got ",
                        given ? count : 0);
    for (size_t i = 0; i < count; ++i) {
      try {
        check_tensor(given[i], ports[i], program_.tensors[ports[i].tensor]);
      } catch (const Error& error) {
        throw Error(error.code(), concat(role, " '", ports[i].name, "': ", error.what()));
      }
    }
  };
  check("input", program_.inputs, options.inputs, options.input_count);
  check("output", program_.outputs, options.outputs, options.output_count);
}

double Executor::measure_peak(std::string_view backend) const {
  for (const LoadedPartition& partition : partitions_) {
    if (partition.backend() == backend) return partition.measure_peak();
  }
  throw unsupported("no part of the model runs on '", backend, "'");
}

}  // namespace graft::host
