#include "runtime/state.hpp"

#include <cstring>

#include "runtime/tensors.hpp"

using namespace graft;
using namespace graft::host;

graft_state::graft_state(const std::shared_ptr<Executor>& owner,
                         std::span<const graft_carry> carries)
    : executor(owner) {
  const Program& program = executor->program_;
  for (const auto [output, input] : carries) {
    const bool is_taken = std::ranges::count(tensors, output, &Carry::output) > 0 ||
                          std::ranges::count(tensors, input, &Carry::input) > 0;
    tensors.push_back(executor->find_home({input, output}));
    if (is_taken || program.inputs[input].is_bound)
      throw usage_error("output ", output, " and input ", input, " are not two free ports");
    const Type& from = program.tensors[program.outputs[output].tensor].type;
    const Type& to = program.tensors[program.inputs[input].tensor].type;
    const auto may_agree = [](int64_t a, int64_t b) { return a < 0 || b < 0 || a == b; };
    if (from.dtype != to.dtype || !std::ranges::equal(from.shape, to.shape, may_agree))
      throw usage_error("output '", program.outputs[output].name, "' does not fit input '",
                        program.inputs[input].name, "'");
  }
  plan =
      plan_memory(program, executor->places_, std::vector<Carry>(tensors.begin(), tensors.end()));
}

Carried& graft_state::at(size_t index) {
  if (index >= tensors.size()) throw usage_error("the state has no tensor ", index);
  return tensors[index];
}

void graft_state::write(size_t index, const graft_tensor& tensor) {
  Carried& one = at(index);
  const Port& port = executor->program_.inputs[one.input];
  check_tensor(tensor, "input", port, executor->program_.tensors[port.tensor]);
  const size_t size = type_of(tensor).byte_size();
  Memory memory = executor->allocate(one.home, std::max<size_t>(size, 1));
  if (size > 0 && one.home == kHostMemory) std::memcpy(memory.address, address_of(tensor), size);
  if (size > 0 && one.home != kHostMemory)
    executor->devices_[one.home]->transfer_now(&Device::upload, memory.address, address_of(tensor),
                                               size);
  one.type = type_of(tensor);
  one.held = std::move(memory);
  one.spare = {};
}

void graft_state::read(size_t index, graft_allocator allocator) {
  const Carried& one = at(index);
  if (!allocator.allocate) throw usage_error("the allocator has no function");
  const graft_tensor tensor = one.tensor();
  const size_t size = one.type.byte_size();
  void* target = allocator.allocate(allocator.self, index, &tensor, size);
  if (!target || size == 0) return;
  if (one.home == kHostMemory)
    std::memcpy(target, one.held.address, size);
  else
    executor->devices_[one.home]->transfer_now(&Device::download, one.held.address, target, size);
}
