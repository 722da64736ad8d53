#include "runtime/control_flow.hpp"

#include "runtime/tensors.hpp"

namespace graft::host {
namespace {

bool holds(const graft_tensor& condition) { return *address_of(condition) != std::byte{0}; }

}  // namespace

ControlFlow::ControlFlow(const Partition& partition, std::list<Executor>& bodies)
    : partition_(partition), bodies_(bodies) {
  const size_t count = partition.bodies.front().outputs.size();
  for (Results& results : results_) {
    results.tensors.resize(count);
    results.shapes.resize(count);
    results.elements.resize(count);
  }
  for (const auto& [name, flags] : partition.sections) {
    for (size_t i = 0; i < std::min(flags.bytes().size(), partition.outputs.size()); ++i) {
      if (name == kAppendedSection && flags.bytes()[i] != std::byte{0})
        collections_.push_back({i + 2});
    }
  }
}

std::span<const graft_tensor> ControlFlow::run(std::span<const graft_tensor> operands,
                                               const graft_run_options& options) {
  if (bodies_.size() == 1) return run_loop(operands, options);
  const size_t count = partition_.bodies.front().inputs.size();
  return holds(operands[0])
             ? run_body(bodies_.front(), operands.subspan(1, count), options, results_[0])
             : run_body(bodies_.back(), operands.subspan(1 + count), options, results_[0]);
}

void ControlFlow::collect() {
  for (auto& [operand, rows, shape, elements] : collections_) {
    graft_tensor& added = arguments_[operand];
    if (added.rank == 0) throw invalid_input("a loop appends to a tensor without axes");
    shape.assign(added.shape, added.shape + added.rank);
    const size_t size = byte_size_of(static_cast<DType>(added.dtype), shape);
    if (size > 0) elements.insert(elements.end(), address_of(added), address_of(added) + size);
    rows += std::exchange(shape[0], 0);
    added.shape = shape.data();
    added.byte_offset = 0;
  }
}

// The body takes the step's number in the place of the trip count, and gives the operands that
// follow it for the next step: the condition and the states.
std::span<const graft_tensor> ControlFlow::run_loop(std::span<const graft_tensor> operands,
                                                    graft_run_options options) {
  const auto trip_count = load_element<int64_t>(DType::i64, address_of(operands[0]), 0);
  int64_t step = 0;
  arguments_.assign(operands.begin(), operands.end());
  arguments_[0].data = &step;
  arguments_[0].byte_offset = 0;
  for (Collection& collection : collections_) {
    collection.rows = 0;
    collection.elements.clear();
  }
  for (collect(); step < trip_count && holds(arguments_[1]); ++step, collect()) {
    throw_if_requested(options.cancellation);
    std::ranges::copy(run_body(bodies_.front(), arguments_, options, results_[step % 2]),
                      arguments_.begin() + 1);
  }
  arguments_[0].data = nullptr;
  for (auto& [operand, rows, shape, elements] : collections_) {
    shape[0] = rows;
    arguments_[operand].data = elements.data();
  }
  return std::span(arguments_).subspan(2, partition_.outputs.size());
}

std::span<const graft_tensor> ControlFlow::run_body(Executor& body,
                                                    std::span<const graft_tensor> inputs,
                                                    graft_run_options options, Results& results) {
  const auto allocate = [](void* self, uint64_t index, const graft_tensor* tensor,
                           uint64_t byte_count) -> void* {
    auto& [tensors, shapes, elements] = *static_cast<Results*>(self);
    shapes[index].assign(tensor->shape, tensor->shape + tensor->rank);
    if (elements[index].size() < byte_count) elements[index].resize(byte_count);
    tensors[index] = *tensor;
    tensors[index].shape = shapes[index].data();
    return tensors[index].data = elements[index].data();
  };
  options.inputs = inputs.data();
  options.input_count = inputs.size();
  options.allocator = {allocate, &results};
  options.state = nullptr;
  body.run(options);
  return results.tensors;
}

}  // namespace graft::host
