#include "clml/runtime/memory_plan.hpp"

#include <numeric>

namespace graft::clml {
namespace {

// Nothing for the tensors that the plan has to place.
std::vector<std::optional<Home>> given_homes(const Network& network) {
  std::vector<std::optional<Home>> homes(network.tensors.size());
  for (TensorId id = 0; id < homes.size(); ++id) {
    if (network.tensors[id].offset) homes[id] = {Home::Kind::constant, id};
  }
  for (size_t i = 0; i < network.inputs.size(); ++i)
    homes[network.inputs[i]] = {Home::Kind::input, i};
  for (size_t i = 0; i < network.outputs.size(); ++i)
    homes[network.outputs[i]] = {Home::Kind::output, i};
  return homes;
}

class Buffers {
 public:
  // The smallest free one that is large enough, or else the largest, which grows.
  size_t take(uint64_t bytes) {
    if (free_.empty()) {
      sizes_.push_back(bytes);
      return sizes_.size() - 1;
    }
    const auto fitting = free_.lower_bound(bytes);
    const size_t index =
        free_.extract(fitting == free_.end() ? std::prev(fitting) : fitting).mapped();
    sizes_[index] = std::max(sizes_[index], bytes);
    return index;
  }
  void give_back(size_t index) { free_.emplace(sizes_[index], index); }
  const std::vector<uint64_t>& sizes() const { return sizes_; }

 private:
  std::vector<uint64_t> sizes_;
  std::multimap<uint64_t, size_t> free_;
};

}  // namespace

std::vector<TensorId> find_owners(const Network& network) {
  const std::vector<std::optional<Home>> given = given_homes(network);
  std::vector<TensorId> owners(network.tensors.size());
  std::iota(owners.begin(), owners.end(), 0);
  // An owner is handed on at most once, to one of the partition's outputs.
  for (const Operator& op : network.operators) {
    if (op.type != "reshape") continue;
    const TensorId source = owners[owners[op.inputs[0]]];
    if (!given[op.output]) {
      owners[op.output] = source;
    } else if (!given[source]) {
      owners[source] = op.output;
    }
  }
  for (TensorId& owner : owners) owner = owners[owner];
  return owners;
}

MemoryPlan plan_memory(const Network& network, std::span<const TensorId> owners,
                       std::span<const uint64_t> scratch_bytes) {
  const size_t step_count = network.operators.size();
  std::vector<size_t> last_steps(owners.size());
  for (size_t step = 0; step < step_count; ++step) {
    const Operator& op = network.operators[step];
    for (const TensorId input : op.inputs) last_steps[owners[input]] = step;
    last_steps[owners[op.output]] = step;
  }

  std::vector<std::optional<Home>> homes = given_homes(network);
  std::vector<std::vector<size_t>> freed_after(step_count);
  Buffers buffers;
  MemoryPlan plan{.scratch_buffers = std::vector<std::optional<size_t>>(step_count)};
  for (size_t step = 0; step < step_count; ++step) {
    if (const TensorId id = owners[network.operators[step].output]; !homes[id]) {
      homes[id] = {Home::Kind::buffer, buffers.take(network.tensors[id].byte_size())};
      freed_after[last_steps[id]].push_back(homes[id]->index);
    }
    if (scratch_bytes[step] > 0)
      plan.scratch_buffers[step] =
          freed_after[step].emplace_back(buffers.take(scratch_bytes[step]));
    for (const size_t buffer : freed_after[step]) buffers.give_back(buffer);
  }
  for (const TensorId owner : owners) plan.homes.push_back(homes[owner].value_or(Home()));
  plan.buffer_bytes = buffers.sizes();
  return plan;
}

}  // namespace graft::clml
