#include "kernelgen/plan/epilogues.hpp"

#include <algorithm>
#include <cstring>

#include "kernelgen/plan/copies.hpp"

namespace graft::kernelgen {

namespace {

// A table that is read several times over is worth a copy whose rows load as vectors.
Tensor table_of(Plan& plan, Storage& storage, Node gather, const Axes& layout, int64_t gathers) {
  const Tensor x = storage.of(gather.input(0));
  const int64_t last = x.rank() - 1;
  const bool reads_rows =
      gather.get_int("axis") < last && layout.back() == gather.output().rank() - 1;
  return reads_rows && x.dims[last].typical() >= 8 &&
                 gathers * count_of(gather.output()).typical() >= 2 * x.count().typical()
             ? contiguous_along(plan, x, last)
             : x;
}

Epilogue::Term add_gather(Storage& storage, Node gather, const Tensor& x, Epilogue& epilogue) {
  const Value given = gather.input(1);
  Tensor indices = storage.of(given);
  const int64_t axis = gather.get_int("axis");
  Tensor table = x;
  table.dims.erase(table.dims.begin() + axis);
  table.strides.erase(table.strides.begin() + axis);
  for (int64_t i = 0; i < indices.rank(); ++i) table = table.unsqueezed(axis);
  for (int64_t i = axis + 1; i < x.rank(); ++i) indices = indices.unsqueezed(indices.rank());
  const auto lies_on_axis = [lowest = x.dims[axis].lowest()](int64_t i) {
    return i >= 0 && i < lowest;
  };
  return epilogue.add_lookup(
      table, epilogue.add_operand(indices), {x.dims[axis], x.strides[axis]},
      given.is_constant() && std::ranges::all_of(given.to_vector<int64_t>(), lies_on_axis));
}

}  // namespace

Epilogue build_epilogue(Plan& plan, Storage& storage, const Group& group, const Axes& layout,
                        Epilogue epilogue) {
  return build_epilogue(plan, storage, group, layout, storage.allocate(group.result(), layout),
                        std::move(epilogue));
}

Epilogue build_epilogue(Plan& plan, Storage& storage, const Group& group, const Axes& layout,
                        const Tensor& output, Epilogue epilogue) {
  std::unordered_map<Value, Epilogue::Term> terms;
  std::vector<Node> gathers = group.gathers;
  if (group.leader.is("gather")) gathers.push_back(group.leader);
  std::unordered_map<Value, Tensor> tables;
  for (const Node gather : gathers) {
    const Value table = gather.input(0);
    if (!tables.contains(table))
      tables[table] = table_of(plan, storage, gather, layout, std::ssize(gathers));
    terms[gather.output()] = add_gather(storage, gather, tables[table], epilogue);
  }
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
    for (const Value input : element_operands(node)) {
      if (!terms.contains(input)) terms[input] = add_operand(input);
      operands.push_back(terms[input]);
    }
    if (node.is("graft.look_up")) {
      const Tensor table = contiguous_along(plan, storage.of(node.input(1)), 0);
      terms[node.output()] =
          epilogue.add_byte_lookup(table.sliced(0, 0, 1).reshaped({}).value(), operands[0]);
      continue;
    }
    if (const Node before = node.input(0).producer();
        undoes_quantize(node) && std::ranges::count(group.elementwise, before) > 0) {
      terms[node.output()] = epilogue.add_function(
          round_trip_function(before),
          {terms[before.input(0)], terms[before.input(1)], operands[2], operands[1]});
      continue;
    }
    terms[node.output()] = epilogue.add_function(
        element_function(
            node, {plan.may_approximate(), plan.machine().is_gpu() || !plan.machine().has_f64}),
        operands);
  }
  epilogue.set_output(output);
  return epilogue;
}

Axes layout_of_operands(Plan& plan, Storage& storage, const Group& group) {
  const Sizes dims = sizes_of(group.result());
  if (group.leader.is("gather"))
    return group.leader.input(1).rank() == 1 ? storage.of(group.leader.input(0)).layout()
                                             : axis_range(0, std::ssize(dims));
  for (const Node node : group.elementwise) {
    for (const Value input : element_operands(node)) {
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
