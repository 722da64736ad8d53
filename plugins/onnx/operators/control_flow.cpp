// Branches are chosen and loops are unrolled at import. What depends on data is left to the run.
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

Tensor as_condition(Tensor condition) {
  require(condition.dtype() == DType::boolean && product(condition.shape()) == 1,
          "the condition is ", condition.dtype(), condition.shape(), ", and has to be one bool");
  return condition;
}

// Nothing if only a run can tell.
std::optional<bool> holds(Op& op, Tensor condition) {
  const Tensor known = op.constant(as_condition(condition));
  return known ? std::optional(known.to_vector<int>()[0] != 0) : std::nullopt;
}

Tensors only_tensors(const Objects& objects) {
  Tensors tensors;
  for (const Object& object : objects) {
    if (!object.tensor)
      throw unsupported("only tensors can pass through control flow that depends on the data");
    tensors.push_back(object.tensor);
  }
  return tensors;
}

void require_same_form(Tensor a, Tensor b, std::string_view what) {
  if (a.dtype() != b.dtype() || a.rank() != b.rank()) {
    throw unsupported(what, " is ", a.dtype(), a.shape(), " or ", b.dtype(), b.shape(),
                      ", and only its extents can be left to the run");
  }
}

Objects lower_if(Op& op) {
  const Body& then_branch = op.get_graph("then_branch");
  const Body& else_branch = op.get_graph("else_branch");
  // Unlike a loop's, this condition decides no shape, so no input is bound to its value for it.
  const Tensor condition = as_condition(op.input(0));
  if (const std::optional<bool> known = condition.is_input() ? std::nullopt : holds(op, condition))
    return op.run(*known ? then_branch : else_branch, {});

  Tensors first;
  Tensors second;
  const std::vector bodies{
      op.make_body([&] { return first = only_tensors(op.run(then_branch, {})); }),
      op.make_body([&] { return second = only_tensors(op.run(else_branch, {})); })};
  require(first.size() == second.size(), "the branches differ in their number of outputs");
  for (size_t i = 0; i < first.size(); ++i)
    require_same_form(first[i], second[i], concat("output ", i));
  const Tensors results = op.add_control("if", {as_scalar(condition)}, bodies);
  return {results.begin(), results.end()};
}

// What a loop carries from step to step, and what it collects of each.
class Iteration {
 public:
  Iteration(Objects states, size_t result_count) : states_(std::move(states)) {
    require(result_count >= states_.size(), "its body has too few outputs");
    collected_.resize(result_count - states_.size());
  }

  const Objects& states() const { return states_; }
  size_t collected_count() const { return collected_.size(); }

  void advance(const Objects& results) {
    std::copy_n(results.begin(), states_.size(), states_.begin());
    for (size_t i = 0; i < collected_.size(); ++i)
      collected_[i].push_back(unsqueeze(results[states_.size() + i].as_tensor(), 0));
  }

  // A loop without steps takes the types of what it collects from the results of a trial step.
  void collect_none_of(const Objects& results) {
    for (size_t i = 0; i < collected_.size(); ++i)
      collected_[i].push_back(
          slice(unsqueeze(results[states_.size() + i].as_tensor(), 0), 0, 0, 0));
  }

  // The final states, then what was collected, with the steps along axis 0.
  Objects results() const {
    Objects all = states_;
    for (const Tensors& steps : collected_) all.emplace_back(join(steps, 0));
    return all;
  }

 private:
  Objects states_;
  std::vector<Tensors> collected_;
};

// A loop whose steps are counted by the run. What it collects is a state that grows by a row.
class OpenLoop {
 public:
  OpenLoop(Op& op, const Body& body, const Objects& carried)
      : op_(op), body_(body), initial_(only_tensors(carried)), varying_axes_(initial_.size()) {
    require(body.outputs.size() >= initial_.size(), "its body has too few outputs");
    initial_[0] = as_scalar(as_condition(initial_[0]));
  }

  // Each attempt may find more axes whose extents change from step to step.
  Objects lower() {
    const Tensor trip_count = op_.has_input(0) ? cast(as_scalar(op_.input(0)), DType::i64)
                                               : op_.builder().integers({}, {INT64_MAX});
    uint32_t body = 0;
    for (std::vector<uint64_t> tried; tried != varying_axes_;) {
      tried = varying_axes_;
      body = op_.make_body([&] { return lower_step(trip_count); });
    }
    Tensors operands{trip_count};
    for (const Tensors* some : {&initial_, &empty_collections_})
      operands.insert(operands.end(), some->begin(), some->end());
    const Tensors results = op_.add_control("loop", operands, {body});
    return {results.begin(), results.end()};
  }

 private:
  Tensors lower_step(Tensor trip_count) {
    Objects arguments{op_.add_parameter(trip_count)};
    for (size_t i = 0; i < initial_.size(); ++i)
      arguments.emplace_back(op_.add_parameter(initial_[i], varying_axes_[i]));
    Tensors results = only_tensors(op_.run(body_, arguments));
    results[0] = op_.has_input(1) ? as_scalar(as_condition(results[0])) : initial_[0];

    for (size_t i = 1; i < initial_.size(); ++i) {
      require_same_form(initial_[i], results[i], concat("state ", i - 1));
      for (int64_t axis = 0; axis < results[i].rank(); ++axis) {
        if (results[i].extent(axis) != initial_[i].extent(axis))
          varying_axes_[i] |= uint64_t{1} << axis;
      }
    }
    empty_collections_.clear();
    for (Tensor& result : std::span(results).subspan(initial_.size()))
      result = collect(unsqueeze(result, 0));
    return results;
  }

  Tensor collect(Tensor row) {
    Shape none = with_extent(row.shape(), 0, 0);
    uint64_t varying_axes = 1;
    for (size_t axis = 1; axis < none.size(); ++axis) {
      if (none[axis].is_number()) continue;
      none[axis] = 0;
      varying_axes |= uint64_t{1} << axis;
    }
    const Tensor earlier = op_.add_parameter(
        empty_collections_.emplace_back(op_.builder().full(row.dtype(), none, 0)), varying_axes);
    return join({reshape(earlier, with_extent(row.shape(), 0, earlier.extent(0))), row}, 0);
  }

  Op& op_;
  const Body& body_;
  Tensors initial_;  // The condition, then the states.
  Tensors empty_collections_;
  std::vector<uint64_t> varying_axes_;
};

std::optional<int64_t> known_trip_count(Op& op) try {
  return op.has_input(0) ? op.known_int(0) : INT64_MAX;
} catch (const Error& error) {
  if (error.code() != GRAFT_UNSUPPORTED) throw;
  return std::nullopt;
}

Objects lower_loop(Op& op) {
  const Body& body = op.get_graph("body");
  require(op.has_input(0) || op.has_input(1), "it has neither a trip count nor a condition");
  const std::optional<int64_t> most_steps = known_trip_count(op);
  Objects carried{op.has_input(1) ? op.input(1) : op.builder().scalar(DType::boolean, 1)};
  for (size_t i = 2; i < op.input_count(); ++i) carried.push_back(op.object(i));
  if (!most_steps) return OpenLoop(op, body, carried).lower();

  Iteration iteration(carried, body.outputs.size());
  const auto condition = [&] { return iteration.states()[0].as_tensor(); };
  const auto run_step = [&](int64_t step) {
    Objects arguments{op.builder().integers({}, {step})};
    arguments.insert(arguments.end(), iteration.states().begin(), iteration.states().end());
    return op.run(body, arguments);
  };
  int64_t step = 0;
  for (; step < *most_steps; ++step) {
    const std::optional<bool> goes_on = op.has_input(1) ? holds(op, condition()) : true;
    if (!goes_on.has_value()) return OpenLoop(op, body, carried).lower();
    if (!*goes_on) break;
    check_steps(step + 1);
    iteration.advance(run_step(step));
  }
  if (step == 0 && iteration.collected_count() > 0) iteration.collect_none_of(run_step(0));
  const Objects results = iteration.results();
  return {results.begin() + 1, results.end()};
}

// `operands` are the states, then `scanned_count` tensors with the steps along axis 0.
Objects scan(Op& op, const Tensors& operands, int64_t scanned_count) {
  const Body& body = op.get_graph("body");
  const auto first_scanned = operands.end() - scanned_count;
  const Tensors scanned(first_scanned, operands.end());
  const int64_t steps = scanned[0].dim(0);
  for (const Tensor x : scanned)
    require(x.extent(0) == steps, "the scanned inputs differ in length");
  check_steps(steps);

  Iteration iteration({operands.begin(), first_scanned}, body.outputs.size());
  const auto run_step = [&](int64_t step) {
    Objects arguments = iteration.states();
    for (const Tensor x : scanned)
      arguments.emplace_back(slice_at(steps > 0 ? x : pad_axis(x, 0, 1, 0, 0), 0, step));
    return op.run(body, arguments);
  };
  for (int64_t step = 0; step < steps; ++step) iteration.advance(run_step(step));
  if (steps == 0) iteration.collect_none_of(run_step(0));
  return iteration.results();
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
  if (op.has_input(0)) throw unsupported("sequence_lens is not supported");
  const Dims directions = read_list(op, "directions", scanned_count);
  const size_t state_count = operands.size() - scanned_count;
  const int64_t batch = operands[0].dim(0);
  if (batch == 0) throw unsupported("an empty batch is not supported");
  check_steps(batch);

  Iteration samples({}, op.get_graph("body").outputs.size());
  for (int64_t sample = 0; sample < batch; ++sample) {
    Tensors own;
    for (size_t i = 0; i < operands.size(); ++i) {
      own.push_back(directed(slice_at(operands[i], 0, sample),
                             i < state_count ? 0 : directions[i - state_count]));
    }
    samples.advance(scan(op, own, scanned_count));
  }
  return samples.results();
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
  Objects results = scan(op, operands, scanned_count);
  const size_t collected_count = results.size() - state_count;
  const Dims output_axes = read_list(op, "scan_output_axes", collected_count);
  const Dims output_directions = read_list(op, "scan_output_directions", collected_count);
  for (size_t i = 0; i < collected_count; ++i) {
    Tensor& y = results[state_count + i].tensor;
    y = move_axis(directed(y, output_directions[i]), 0, output_axes[i]);
  }
  return results;
}

}  // namespace

Operators control_flow_operators() {
  return {
      {"If", 1, lower_if,
       "If the condition depends on the data, the branches give tensors of equal ranks"},
      {"Loop", 1, lower_loop,
       "Unrolled if its steps are known when compiling. Otherwise it carries only tensors"},
      {"Scan", 8, lower_scan, "Unrolled; in opset 8 without `sequence_lens`"},
  };
}

}  // namespace graft::onnx
