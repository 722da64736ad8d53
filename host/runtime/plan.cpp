#include "runtime/plan.hpp"

#include <algorithm>

namespace graft::host {
namespace {

class Planner {
 public:
  Planner(const Program& program, std::span<const Carry> carries)
      : program_(program), tensors_(program.tensors.size()) {
    for (TensorId id = 0; id < tensors_.size(); ++id) {
      const Type& type = program.tensors[id].type;
      tensors_[id] = {id, type.is_static() ? type.byte_size() : kOpenSize};
      if (program.tensors[id].constant) tensors_[id].copies.push_back({Place::Kind::constant, id});
    }
    for (size_t i = 0; i < program.inputs.size(); ++i) {
      if (!program.inputs[i].is_bound)
        tensors_[program.inputs[i].tensor].copies.push_back({Place::Kind::input, i});
    }
    for (size_t i = 0; i < program.partitions.size(); ++i) {
      for (const TensorId id : program.partitions[i].inputs) tensors_[id].last_step = i;
    }
    for (size_t i = program.outputs.size(); i-- > 0;)
      tensors_[program.outputs[i].tensor].first_output_port = i;
    for (size_t i = 0; i < program.symbols.size(); ++i) {
      if (program.symbols[i].axis == Measure::kElement)
        tensors_[program.symbols[i].tensor].symbols.push_back(i);
    }
    for (const auto [input, output, home] : carries) {
      tensors_[program.inputs[input].tensor].copies.front().device = home;
      tensors_[program.outputs[output].tensor].home = home;
    }
  }

  Plan plan(std::span<const DeviceId> devices) && {
    for (const Use& tensor : tensors_) {
      if (tensor.copies.empty()) continue;
      for (const size_t symbol : tensor.symbols)
        plan_.first_readings.push_back({symbol, tensor.copies.front()});
    }
    for (size_t i = 0; i < devices.size(); ++i) add_step(i, devices[i]);
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      Use& tensor = tensors_[program_.outputs[i].tensor];
      const Place place = bring(tensor, tensor.home, plan_.final_transfers);
      if (tensor.size > 0 && (place.kind != Place::Kind::output || place.index != i))
        plan_.final_transfers.push_back({place, {Place::Kind::output, i}, tensor.id});
    }
    return std::move(plan_);
  }

 private:
  struct Use {
    TensorId id = 0;
    size_t size = 0;
    size_t last_step = 0;
    std::optional<size_t> first_output_port;
    std::vector<Place> copies;
    std::vector<size_t> symbols;  // That are read off its element.
    DeviceId home = kHostMemory;  // Of its output port.
  };

  void add_step(size_t index, DeviceId device) {
    const Partition& partition = program_.partitions[index];
    Step& step = plan_.steps.emplace_back(Step{device});
    for (const TensorId id : partition.inputs)
      step.inputs.push_back(bring(tensors_[id], device, step.transfers));
    for (const TensorId id : partition.outputs) step.outputs.push_back(place(tensors_[id], device));
    for (const TensorId id : partition.outputs) {
      for (const size_t symbol : tensors_[id].symbols)
        step.readings.push_back(
            {symbol, bring(tensors_[id], kHostMemory, step.transfers_for_readings)});
    }
    for (const TensorId id : partition.inputs) {
      if (tensors_[id].last_step == index) retire(tensors_[id]);
    }
  }

  Place bring(Use& tensor, DeviceId device, std::vector<Transfer>& transfers) {
    if (tensor.size == 0) return {.device = device};
    const auto copy_on = [&](DeviceId where) {
      const auto found = std::ranges::find(tensor.copies, where, &Place::device);
      if (found != tensor.copies.end()) return *found;
      const Place from = where == kHostMemory
                             ? tensor.copies.front()
                             : *std::ranges::find(tensor.copies, kHostMemory, &Place::device);
      return transfers.emplace_back(Transfer{from, place(tensor, where), tensor.id}).to;
    };
    // Devices reach each other by way of the host.
    if (tensor.copies.front().device != device) copy_on(kHostMemory);
    return copy_on(device);
  }

  Place place(Use& tensor, DeviceId device) {
    if (tensor.size == 0) return {.device = device};
    if (device == tensor.home && tensor.first_output_port)
      return tensor.copies.emplace_back(
          Place{Place::Kind::output, *tensor.first_output_port, device});
    size_t buffer = plan_.buffers.size();
    const auto fitting = free_buffers_.lower_bound({device, tensor.size});
    if (fitting != free_buffers_.end() && fitting->first.first == device &&
        (fitting->first.second == kOpenSize) == (tensor.size == kOpenSize)) {
      buffer = free_buffers_.extract(fitting).mapped();
    } else {
      plan_.buffers.push_back({device, tensor.size});
    }
    return tensor.copies.emplace_back(Place{Place::Kind::buffer, buffer, device});
  }

  void retire(Use& tensor) {
    if (tensor.first_output_port) return;
    // An upload may still be reading the host's copy. A device's own queue keeps its order.
    const bool is_in_flight = tensor.copies.size() > 1;
    for (const Place& copy : tensor.copies) {
      if (copy.kind == Place::Kind::buffer && (copy.device != kHostMemory || !is_in_flight))
        free_buffers_.emplace(std::pair(copy.device, plan_.buffers[copy.index].size), copy.index);
    }
    tensor.copies.clear();
  }

  const Program& program_;
  std::vector<Use> tensors_;
  std::multimap<std::pair<DeviceId, size_t>, size_t> free_buffers_;
  Plan plan_;
};

}  // namespace

Plan plan_memory(const Program& program, std::span<const DeviceId> devices,
                 std::span<const Carry> carries) {
  return Planner(program, carries).plan(devices);
}

}  // namespace graft::host
