#include "interpreter.hpp"

#include <algorithm>
#include <chrono>

namespace graft::reference {
namespace {

uint64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

uint64_t count_flops(const Call& call) {
  const Tensor& y = call.output();
  if (call.op() == "matmul") return 2 * y.size() * call.input(0).dim(-1);
  if (call.op() == "conv" || call.op() == "conv_transpose") {
    const Tensor& w = call.input(1);
    return 2 * (call.op() == "conv" ? y : call.input(0)).size() * w.size(1, w.rank());
  }
  if (call.op() == "attention") {
    const Tensor& q = call.input(0);
    return 2 * (q.size() + y.size()) * call.input(1).dim(-2);
  }
  return 0;
}

uint64_t count_bytes(const Step& step, const std::vector<Tensor>& tensors) {
  std::vector<int64_t> slots = step.inputs;
  slots.insert(slots.end(), step.outputs.begin(), step.outputs.end());
  std::ranges::sort(slots);
  slots.erase(std::unique(slots.begin(), slots.end()), slots.end());
  uint64_t bytes = 0;
  for (const int64_t slot : slots) bytes += tensors[slot].byte_size();
  return bytes;
}

// The program as it would have been compiled for these values of its symbols.
Program specialize(Program program, std::span<const int64_t> symbols) {
  std::vector<int64_t> values;
  evaluate_formulas(program.formulas, symbols, values);
  const auto resolve = [&](Dims& references) {
    for (int64_t& extent : references) extent = value_of(extent, values);
  };
  for (Slot& slot : program.slots) {
    resolve(slot.dims);
    if (std::ranges::any_of(slot.dims, [](int64_t extent) { return extent < 0; }))
      throw invalid_input("the shape ", slot.dims, " has a negative extent");
  }
  for (Step& step : program.steps) {
    for (Argument& argument : step.arguments) {
      if (argument.holds_extents != 0) resolve(argument.ints);
    }
  }
  return program;
}

}  // namespace

Kernel find_kernel(std::string_view op) {
  static const KernelTable kKernels = [] {
    KernelTable all;
    for (const auto family : {composite_kernels, elementwise_kernels, movement_kernels,
                              product_kernels, reduction_kernels, selection_kernels}) {
      all.merge(family());
    }
    return all;
  }();
  const auto found = kKernels.find(op);
  return found == kKernels.end() ? nullptr : found->second;
}

Interpreter::Interpreter(const Payload& payload, const Context& /*context*/) {
  if (payload.version() != kPayloadVersion) {
    throw unsupported("the payload has version ", payload.version(), ", and this runtime reads ",
                      kPayloadVersion, "; compile the model again");
  }
  constants_ = payload.section(kConstantsSection);
  program_ = decode(payload.text_section(kProgramSection), constants_.size());

  is_output_.resize(program_.slots.size());
  for (const int64_t slot : program_.outputs) is_output_[slot] = true;
  last_user_.resize(program_.slots.size());
  for (size_t i = 0; i < program_.steps.size(); ++i) {
    const Step& step = program_.steps[i];
    if (!find_kernel(step.op)) throw unsupported("the op '", step.op, "' is unknown");
    for (const int64_t slot : step.inputs) last_user_[slot] = i;
    for (const int64_t slot : step.outputs) last_user_[slot] = i;
  }
}

void Interpreter::run(State& /*state*/, const Run& run, const Context& context) const {
  const Program program = specialize(program_, run.symbols());
  std::vector<Tensor> tensors = bind(program, run);
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    context.throw_if_cancelled();
    const uint64_t start_ns = now_ns();
    execute(program, step, tensors, context);
    if (run.is_profiled()) {
      run.record_kernel({.name = borrow(step.op),
                         .sources = borrow(step.sources),
                         .start_ns = start_ns,
                         .duration_ns = now_ns() - start_ns,
                         .flops = count_flops(Call(step, tensors, context)),
                         .bytes = count_bytes(step, tensors)});
    }
    for (const auto* slots : {&step.inputs, &step.outputs}) {
      for (const int64_t slot : *slots) {
        if (last_user_[slot] == i) tensors[slot] = {};
      }
    }
  }
}

// Constants, inputs and outputs are used where they lie.
std::vector<Tensor> Interpreter::bind(const Program& program, const Run& run) const {
  std::vector<Tensor> tensors(program.slots.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Slot& slot = program.slots[i];
    if (slot.constant_offset == Slot::kNotConstant) continue;
    // `decode` has checked that no step writes a constant.
    auto* data = const_cast<std::byte*>(constants_.data()) + slot.constant_offset;
    tensors[i] = Tensor(slot.dtype, slot.dims, data);
  }

  const auto bind_list = [&](const std::vector<int64_t>& slots,
                             std::span<const graft_tensor> given) {
    if (given.size() != slots.size())
      throw invalid_input("the program takes ", slots.size(), " tensors, not ", given.size());
    for (size_t i = 0; i < slots.size(); ++i) {
      const Slot& slot = program.slots[slots[i]];
      const Dims dims(given[i].shape, given[i].shape + given[i].rank);
      if (given[i].dtype != to_c(slot.dtype) || dims != slot.dims) {
        throw invalid_input("the program takes ", slot.dtype, slot.dims, ", not ",
                            static_cast<DType>(given[i].dtype), dims);
      }
      tensors[slots[i]] = Tensor(slot.dtype, dims, host_address(given[i]));
    }
  };
  bind_list(program.inputs, run.inputs());
  bind_list(program.outputs, run.outputs());
  return tensors;
}

void Interpreter::execute(const Program& program, const Step& step, std::vector<Tensor>& tensors,
                          const Context& context) const {
  const int64_t result = step.outputs.front();
  if (step.op == "reshape" && !is_output_[result]) {
    tensors[result] = tensors[step.inputs.at(0)].reshaped(program.slots[result].dims);
    return;
  }
  for (const int64_t slot : step.outputs) {
    if (!is_output_[slot])
      tensors[slot] = Tensor(program.slots[slot].dtype, program.slots[slot].dims);
  }
  if (tensors[result].size() == 0) return;

  try {
    Call call(step, tensors, context);
    find_kernel(step.op)(call);
  } catch (const Error& error) {
    if (error.code() == GRAFT_CANCELLED) throw;
    const std::string node =
        step.sources.empty() ? step.op : concat("node '", step.sources, "' (", step.op, ")");
    throw Error(error.code(), concat(node, ": ", error.what()));
  }
}

}  // namespace graft::reference
