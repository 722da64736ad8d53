#include "kernelgen/plan/epilogues.hpp"

#include <algorithm>
#include <cstring>

#include "kernelgen/plan/copies.hpp"

namespace graft::kernelgen {

Epilogue build_epilogue(Plan& plan, Storage& storage, const Group& group, const Axes& layout,
                        Epilogue epilogue) {
  const Tensor output = storage.allocate(group.result(), layout);
  std::unordered_map<Value, Epilogue::Term> terms;
  if (group.leader) {
    const Value result = group.leader.output();
    terms[result] = epilogue.empty() ? epilogue.add_result(result.dtype()) : epilogue.last_term();
  }
  const auto add_operand = [&](Value value) {
    if (value.is_constant() && value.element_count() == 1) {
      int64_t bits = 0;
      std::memcpy(&bits, value.bytes().data(), value.bytes().size());
      return epilogue.add_scalar(value.dtype(), bits);
    }
    const Tensor operand = storage.of(value).broadcast(output.dims);
    // Lane-by-lane loads would swamp a leader's unrolled code, and a constant is moved for free.
    const bool is_scattered = !layout.empty() && !operand.is_contiguous_along(layout.back()) &&
                              operand.strides[layout.back()] != 0;
    const bool moves = is_scattered && (group.leader || plan.buffers.constant_data(operand));
    return epilogue.add_operand(moves ? with_layout(plan, operand, layout, operand.dtype)
                                      : operand);
  };
  for (const Node node : group.elementwise) {
    std::vector<Epilogue::Term> operands;
    for (const Value input : node.inputs()) {
      if (!terms.contains(input)) terms[input] = add_operand(input);
      operands.push_back(terms[input]);
    }
    terms[node.output()] =
        epilogue.add_function(element_function(node, {plan.may_approximate()}), operands);
  }
  epilogue.set_output(output);
  return epilogue;
}

Axes layout_of_operands(Plan& plan, Storage& storage, const Group& group) {
  const Sizes dims = sizes_of(group.result());
  for (const Node node : group.elementwise) {
    for (const Value input : node.inputs()) {
      if (std::ranges::find(group.elementwise, input.producer()) != group.elementwise.end())
        continue;
      const Tensor operand = storage.of(input).broadcast(dims);
      if (!plan.buffers.constant_data(operand) &&
          operand.bytes() == operand.count() * byte_width(operand.dtype))
        return operand.layout();
    }
  }
  return axis_range(0, std::ssize(dims));
}

}  // namespace graft::kernelgen
