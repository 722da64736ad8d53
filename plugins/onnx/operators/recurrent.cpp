// RNN, GRU and LSTM, unrolled. The product with the input is taken for all steps at once.
#include "operators/activations.hpp"
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

constexpr size_t kFirstStateInput = 5;

// The weights and settings of one direction. Gates lie side by side along the last axis.
struct Cell {
  Extent hidden;
  Tensor recurrence;       // [hidden, gates * hidden]
  Tensor recurrence_bias;  // [gates * hidden], or false.
  Tensor peepholes;        // [3 * hidden], or false.
  std::span<const Activation> activations;
  std::optional<double> clip;
  bool is_variant = false;  // linear_before_reset or input_forget.

  Tensor gate(Tensor gates, int64_t index, int64_t count = 1) const {
    return gates ? slice(gates, -1, hidden * index, hidden * count) : Tensor();
  }
  Tensor activate(size_t index, Tensor x) const {
    return activations[index](clip ? clamp(x, -*clip, *clip) : x);
  }
  Tensor recur(Tensor state, int64_t index, int64_t count) const {
    return matmul(state, gate(recurrence, index, count), gate(recurrence_bias, index, count));
  }
};

// Each takes the projected input and the states, the hidden one first, and gives the next states.
Tensors rnn_step(const Cell& cell, Tensor input, const Tensors& states) {
  return {cell.activate(0, input + cell.recur(states[0], 0, 1))};
}

Tensors gru_step(const Cell& cell, Tensor input, const Tensors& states) {
  const Tensor hidden = states[0];
  const Tensor recurred = cell.recur(hidden, 0, cell.is_variant ? 3 : 2);
  const Tensor gates = cell.activate(0, cell.gate(input, 0, 2) + cell.gate(recurred, 0, 2));
  const Tensor update = cell.gate(gates, 0);
  const Tensor reset = cell.gate(gates, 1);
  const Tensor memory =
      cell.is_variant ? reset * cell.gate(recurred, 2) : cell.recur(reset * hidden, 2, 1);
  return {(1 - update) * cell.activate(1, cell.gate(input, 2) + memory) + update * hidden};
}

Tensors lstm_step(const Cell& cell, Tensor input, const Tensors& states) {
  const Tensor gates = input + cell.recur(states[0], 0, 4);
  const auto open = [&](int64_t index, Tensor memory) {
    const Tensor gate = cell.gate(gates, index);
    return cell.activate(0,
                         cell.peepholes ? gate + cell.gate(cell.peepholes, index) * memory : gate);
  };
  const Tensor admit = open(0, states[1]);
  const Tensor keep = cell.is_variant ? 1 - admit : open(2, states[1]);
  const Tensor memory = keep * states[1] + admit * cell.activate(1, cell.gate(gates, 3));
  return {open(1, memory) * cell.activations[2](memory), memory};
}

struct Layer {
  int64_t gate_count;
  size_t state_count;
  std::vector<std::string> default_activations;
  std::string_view variant_flag;
  Tensors (*step)(const Cell& cell, Tensor input, const Tensors& states);
};

// Those of all directions. The lists of alphas and betas serve the activations that take one.
std::vector<Activation> read_activations(Op& op, const Layer& layer, int64_t directions) {
  std::vector<std::string> names = op.get_strings("activations");
  const size_t count = layer.default_activations.size() * directions;
  const bool uses_defaults = names.empty();
  for (size_t i = 0; uses_defaults && i < count; ++i)
    names.push_back(layer.default_activations[i % layer.default_activations.size()]);
  require(names.size() >= count, "it needs ", count, " activations");

  std::array<std::vector<double>, 2> parameters{op.get_floats("activation_alpha"),
                                                op.get_floats("activation_beta")};
  std::array<size_t, 2> used{};
  std::vector<Activation> activations;
  for (size_t i = 0; i < count; ++i) {
    Activation& activation = activations.emplace_back(find_activation(names[i]));
    for (size_t kind = 0; kind < activation.parameters.size(); ++kind) {
      if (used[kind] < parameters[kind].size())
        activation.parameters[kind] = parameters[kind][used[kind]++];
    }
  }
  return activations;
}

// Runs one direction over `inputs` of [steps, batch, gates * hidden], and updates `states`. Past
// its length, a sequence keeps its states and puts out zeros.
Tensor run_direction(const Layer& layer, const Cell& cell, Tensor inputs, Tensor lengths,
                     bool is_reversed, Tensors& states) {
  const int64_t steps = inputs.dim(0);
  if (steps == 0) return slice(inputs, -1, 0, cell.hidden);
  Tensors outputs(steps);
  for (int64_t count = 0; count < steps; ++count) {
    const int64_t time = is_reversed ? steps - 1 - count : count;
    const Tensors next = layer.step(cell, slice_at(inputs, 0, time), states);
    const Tensor is_running = lengths ? time < lengths : Tensor();
    for (size_t i = 0; i < states.size(); ++i)
      states[i] = lengths ? select(is_running, next[i], states[i]) : next[i];
    outputs[time] = lengths ? select(is_running, next[0], 0) : next[0];
  }
  return stack(outputs, 0);
}

Objects lower_layer(Op& op, const Layer& layer) {
  op.ignore({"output_sequence"});  // Until opset 7 it said whether the first output is there.
  const bool is_batch_first = op.get_flag("layout");
  const auto swap_for_layout = [&](Tensor x) { return is_batch_first ? move_axis(x, 0, 1) : x; };
  const std::string_view direction =
      op.get_choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == "bidirectional" ? 2 : 1;

  const Tensor x = swap_for_layout(op.input(0));
  require_rank(x, 3, "the input");
  const Extent batch = x.extent(1);
  const Extent hidden = op.get_int("hidden_size", op.input(2).dim(-1));
  const Extent width = hidden * layer.gate_count;
  const auto operand = [&](size_t index, const Shape& shape, std::string_view name) {
    if (op.has_input(index)) require_shape(op.input(index), shape, name);
    return op.optional_input(index);
  };
  require_shape(op.input(1), {directions, width, x.extent(2)}, "W");
  require_shape(op.input(2), {directions, width, hidden}, "R");
  const Tensor biases = operand(3, {directions, width * 2}, "B");
  const Tensor lengths = operand(4, {batch}, "sequence_lens");
  const Tensor peepholes =
      layer.state_count == 2 ? operand(7, {directions, hidden * 3}, "P") : Tensor();
  const Shape state_shape{directions, batch, hidden};
  Tensors initial;
  for (size_t i = kFirstStateInput; i < kFirstStateInput + layer.state_count; ++i) {
    initial.push_back(op.has_input(i) ? swap_for_layout(op.input(i))
                                      : op.builder().full(x.dtype(), state_shape, 0));
    require_shape(initial.back(), state_shape, "an initial state");
  }
  const std::vector<Activation> activations = read_activations(op, layer, directions);
  op.unroll(x.dim(0), directions * layer.gate_count * 5);

  Tensors outputs;
  std::vector<Tensors> finals(layer.state_count);
  for (int64_t side = 0; side < directions; ++side) {
    const auto own = [&](Tensor both) { return both ? slice_at(both, 0, side) : Tensor(); };
    const auto bias = [&](Extent start) {
      return biases ? slice(own(biases), 0, start, width) : Tensor();
    };
    const size_t each = layer.default_activations.size();
    const Cell cell{.hidden = hidden,
                    .recurrence = transpose_matrices(own(op.input(2))),
                    .recurrence_bias = bias(width),
                    .peepholes = own(peepholes),
                    .activations = std::span(activations).subspan(side * each, each),
                    .clip = op.has("clip") ? std::optional(op.get_float("clip")) : std::nullopt,
                    .is_variant = !layer.variant_flag.empty() && op.get_flag(layer.variant_flag)};
    const Tensor projected = matmul(as_matrix(x, 2), transpose_matrices(own(op.input(1))), bias(0));
    Tensors states;
    for (const Tensor both : initial) states.push_back(own(both));
    outputs.push_back(run_direction(layer, cell, reshape(projected, {x.extent(0), batch, width}),
                                    lengths ? unsqueeze(lengths, 1) : Tensor(),
                                    direction == "reverse" || side == 1, states));
    for (size_t i = 0; i < states.size(); ++i) finals[i].push_back(states[i]);
  }

  const Tensor y = stack(outputs, 1);
  Objects results{is_batch_first ? move_axis(y, 2, 0) : y};
  for (const Tensors& sides : finals) results.emplace_back(swap_for_layout(stack(sides, 0)));
  return results;
}

Objects lower_rnn(Op& op) { return lower_layer(op, {1, 1, {"Tanh"}, "", rnn_step}); }

Objects lower_gru(Op& op) {
  return lower_layer(op, {3, 1, {"Sigmoid", "Tanh"}, "linear_before_reset", gru_step});
}

Objects lower_lstm(Op& op) {
  return lower_layer(op, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, "input_forget", lstm_step});
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"GRU", 3, widened(lower_gru), "Unrolled"},
      {"LSTM", 1, widened(lower_lstm), "Unrolled"},
      {"RNN", 1, widened(lower_rnn), "Unrolled"},
  };
}

}  // namespace graft::onnx
