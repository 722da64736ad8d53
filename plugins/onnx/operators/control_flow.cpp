// If, Loop and Scan. A branch is chosen and a short loop is unrolled at import, where they can be.
#include "control.hpp"
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

Tensor as_condition(Tensor condition) {
  require(condition.dtype() == DType::boolean && product(condition.shape()).bounds().min <= 1,
          "the condition is ", condition.dtype(), condition.shape(), ", and has to be one bool");
  return product(condition.shape()) == 1 ? condition : as_scalar(condition);
}

Objects lower_if(Op& op) {
  const Body& then_branch = op.get_graph("then_branch");
  const Body& else_branch = op.get_graph("else_branch");
  // Unlike a loop's, this condition decides no shape, so no input is bound to its value for it.
  const Tensor condition = op.builder().fold(as_condition(op.input(0)));
  if (const std::optional<bool> known = op.decided(condition))
    return op.run(*known ? then_branch : else_branch, {});
  try {
    return branch(
        op, condition, [&] { return op.run(then_branch, {}); },
        [&] { return op.run(else_branch, {}); });
  } catch (const RanksDiffer& ranks) {
    throw Undecided{
        op.measured(condition, 1), std::nullopt,
        unsupported(ranks.difference, ", and a compiled model has one rank for each output")};
  }
}

// The results of a body are the states, and then the rows that are collected.
Step as_step(const Objects& results, size_t state_count) {
  require(results.size() >= state_count, "its body has too few outputs");
  Step step{{results.begin(), results.begin() + state_count}};
  for (const Object& row : std::span(results).subspan(state_count))
    step.rows.push_back(row.as_tensor());
  return step;
}

Objects as_results(Step last) {
  last.states.insert(last.states.end(), last.rows.begin(), last.rows.end());
  return last.states;
}

// No row can tell its shape, so that is the one that the body declares.
Objects without_steps(Op& op, Objects states, std::span<const Port> rows) {
  for (const Port& row : rows) {
    Shape none{0};
    for (const DeclaredDim& dim : row.shape.value_or(std::vector<DeclaredDim>()))
      none.emplace_back(std::max<int64_t>(dim.extent, 0));
    states.emplace_back(op.builder().full(
        row.element_type == 0 ? DType::f32 : to_dtype(row.element_type), none, 0));
  }
  return states;
}

Objects lower_loop(Op& op) {
  Builder& builder = op.builder();
  const Body& body = op.get_graph("body");
  require(op.has_input(0) || op.has_input(1), "it has neither a trip count nor a condition");
  const Tensor count = op.has_input(0)
                           ? builder.fold(cast(as_scalar(op.setting(op.input(0))), DType::i64))
                           : builder.integers({}, {INT64_MAX});
  Tensor goes_on = builder.scalar(DType::boolean, 1);
  if (op.has_input(1)) {
    const Tensor given = as_condition(op.input(1));
    const Tensor known = count.is_constant() ? op.constant(given) : Tensor();
    goes_on = as_scalar(known ? known : given);
  }
  Objects states;
  for (size_t i = 2; i < op.input_count(); ++i) states.push_back(op.object(i));
  require(body.outputs.size() > states.size(), "its body has too few outputs");

  const auto lower_step = [&](Tensor number, Tensor going, const Objects& carried) {
    Objects arguments{number, op.has_input(1) ? reshape(going, op.input(1).shape()) : going};
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    const Objects results = op.run(body, arguments);
    Step step = as_step({results.begin() + 1, results.end()}, states.size());
    if (op.has_input(1)) step.goes_on = as_scalar(as_condition(results[0].as_tensor()));
    return step;
  };
  try {
    return as_results(repeat_while(op, count, goes_on, states, lower_step));
  } catch (const InvalidStep& error) {
    op.require_that(~goes_on | (count <= 0), error.what());
    return without_steps(op, states, std::span(body.outputs).subspan(1 + states.size()));
  }
}

// `operands` are the states, then `scanned_count` tensors with the steps along axis 0.
Step scan(Op& op, const Tensors& operands, int64_t scanned_count) {
  const Body& body = op.get_graph("body");
  const auto first_scanned = operands.end() - scanned_count;
  const Objects states(operands.begin(), first_scanned);
  Tensors scanned(first_scanned, operands.end());
  const Extent steps = scanned[0].extent(0);
  for (Tensor& x : scanned) x = with_shape(x, with_extent(x.shape(), 0, steps), "a scanned input");
  return repeat(op, steps, states, [&](Tensor number, Tensor, const Objects& carried) {
    Objects arguments = carried;
    for (const Tensor x : scanned) arguments.emplace_back(row_at(x, number));
    return as_step(op.run(body, arguments), states.size());
  });
}

Dims read_list(Op& op, std::string_view name, size_t count) {
  Dims list = op.get_ints(name, Dims(count, 0));
  require(list.size() == count, name, " is ", list, ", and needs ", count, " entries");
  return list;
}

Tensor directed(Tensor x, int64_t direction) {
  require(direction == 0 || direction == 1, "a direction is ", direction);
  return direction == 1 ? flip(x, 0) : x;
}

// In opset 8 every operand has a batch axis in front, and each sample is scanned by itself.
Objects scan_each_sample(Op& op, const Tensors& operands, int64_t scanned_count) {
  const Dims directions = read_list(op, "directions", scanned_count);
  const size_t state_count = operands.size() - scanned_count;
  const Extent longest = operands.back().extent(1);
  return as_results(
      repeat(op, operands[0].extent(0), {}, [&](Tensor sample, Tensor, const Objects&) {
        const Extent length = op.has_input(0) ? op.measured(row_at(op.input(0), sample)) : longest;
        Tensors own;
        for (size_t i = 0; i < operands.size(); ++i) {
          const Tensor x = row_at(operands[i], sample);
          own.push_back(
              i < state_count ? x : directed(slice(x, 0, 0, length), directions[i - state_count]));
        }
        const Step last = scan(op, own, scanned_count);
        Step step;
        for (const Object& state : last.states) step.rows.push_back(state.as_tensor());
        for (const Tensor rows : last.rows)
          step.rows.push_back(pad_axis(rows, 0, 0, longest - length, 0));
        return step;
      }));
}

Objects lower_scan(Op& op) {
  Tensors operands = op.inputs(op.opset() < 9 ? 1 : 0);
  const int64_t scanned_count = op.get_int("num_scan_inputs");
  require(scanned_count > 0 && scanned_count <= std::ssize(operands), "num_scan_inputs is ",
          scanned_count);
  if (op.opset() < 9) return scan_each_sample(op, operands, scanned_count);

  const size_t state_count = operands.size() - scanned_count;
  const Dims input_axes = read_list(op, "scan_input_axes", scanned_count);
  const Dims input_directions = read_list(op, "scan_input_directions", scanned_count);
  for (int64_t i = 0; i < scanned_count; ++i) {
    Tensor& x = operands[state_count + i];
    x = directed(move_axis(x, input_axes[i], 0), input_directions[i]);
  }
  Step last = scan(op, operands, scanned_count);
  const Dims output_axes = read_list(op, "scan_output_axes", last.rows.size());
  const Dims output_directions = read_list(op, "scan_output_directions", last.rows.size());
  for (size_t i = 0; i < last.rows.size(); ++i)
    last.rows[i] = move_axis(directed(last.rows[i], output_directions[i]), 0, output_axes[i]);
  return as_results(last);
}

}  // namespace

Operators control_flow_operators() {
  return {
      {"If", 1, lower_if},
      {"Loop", 1, lower_loop},
      {"Scan", 8, lower_scan},
  };
}

}  // namespace graft::onnx
