// RNN, GRU and LSTM. The product with the input is taken for all steps at once, and both directions
// take their steps together, as a batch.
#include <array>

#include "control.hpp"
#include "operators/activations.hpp"
#include "operators/operators.hpp"
#include "operators/quantization.hpp"

namespace graft::onnx {
namespace {

constexpr size_t kFirstStateInput = 5;
// Of a long layer, this many steps are one body, which spreads the cost of entering it.
constexpr int64_t kStepsInBody = 8;

// The right operand of a product, [directions, depth, gates * hidden].
struct Weights {
  Tensor values;
  Quantization quantization;  // Its scale is false for floats.

  // Of integers, each direction's rows are quantised over their own range.
  Tensor times(Tensor rows) const {
    if (!quantization.scale) return matmul(rows, values);
    const Quantization fitted = Quantization::fit(rows, {1, 2});
    const Tensor sums = matmul(centred(fitted.quantize(rows, DType::u8), fitted.zero_point),
                               centred(values, quantization.zero_point));
    return cast(sums, DType::f32) * (fitted.scale * quantization.scale);
  }

  // A body can pack weights at compile time only if they reach it as a constant.
  Weights part(int64_t axis, Extent first, Extent count) const {
    const auto of = [&](Tensor x) {
      return x && x.extent(axis) != 1 ? x.builder().fold(slice(x, axis, first, count)) : x;
    };
    return {of(values), {of(quantization.scale), of(quantization.zero_point)}};
  }
};

// The weights and settings of the directions that step together. Gates lie side by side along the
// last axis.
struct Cell {
  Extent hidden;
  Weights recurrence;
  Weights late_recurrence;  // A GRU's third gate, where that follows the reset.
  Tensor late_bias;         // The same gate's. The others' are part of the input.
  Tensor peepholes;
  std::span<const Activation> activations;
  std::optional<double> clip;
  bool is_variant = false;  // linear_before_reset or input_forget.

  Tensor gate(Tensor gates, int64_t index, int64_t count = 1) const {
    return slice(gates, -1, hidden * index, hidden * count);
  }
  Tensor activate(size_t index, Tensor x) const {
    return activations[index](clip ? clamp(x, -*clip, *clip) : x);
  }
};

// Each takes the projected input and the states, the hidden one first, and gives the next states.
Tensors rnn_step(const Cell& cell, Tensor input, const Tensors& states) {
  return {cell.activate(0, cell.recurrence.times(states[0]) + input)};
}

Tensors gru_step(const Cell& cell, Tensor input, const Tensors& states) {
  const Tensor hidden = states[0];
  const Tensor recurred = cell.recurrence.times(hidden);
  const auto open = [&](int64_t index) {
    return cell.activate(0, cell.gate(input, index) + cell.gate(recurred, index));
  };
  const auto biased = [&](Tensor x) { return cell.late_bias ? x + cell.late_bias : x; };
  const Tensor memory = cell.is_variant ? open(1) * biased(cell.gate(recurred, 2))
                                        : biased(cell.late_recurrence.times(open(1) * hidden));
  const Tensor update = open(0);
  return {(1 - update) * cell.activate(1, cell.gate(input, 2) + memory) + update * hidden};
}

Tensors lstm_step(const Cell& cell, Tensor input, const Tensors& states) {
  const Tensor gates = cell.recurrence.times(states[0]) + input;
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
  bool is_quantized = false;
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

Weights read_weights(Op& op, const Layer& layer, size_t index, const Shape& shape) {
  const std::string_view name = index == 1 ? "W" : "R";
  const Tensor values = layer.is_quantized ? op.input(index) : transpose_matrices(op.input(index));
  const auto parameter = [&](size_t offset) {
    return layer.is_quantized ? unsqueeze(as_matrix(op.input(6 + (2 * index) + offset), 1), 1)
                              : Tensor();
  };
  return {op.builder().fold(with_shape(values, shape, concat(name, ", transposed,"))),
          {parameter(0), parameter(1)}};
}

// Steps through a layer. Past its length, a sequence keeps its states and puts out zeros.
class Stepper {
 public:
  // `inputs` is [directions, steps, batch, gates * hidden].
  Stepper(Op& op, const Layer& layer, const Cell& cell, Tensor inputs, Tensor lengths,
          std::vector<bool> is_reversed)
      : op_(op),
        layer_(layer),
        cell_(cell),
        inputs_(inputs),
        lengths_(lengths),
        is_reversed_(std::move(is_reversed)) {}

  // Gives [steps, directions, batch, hidden], and updates the states.
  Tensor run(Tensors& states) const {
    const Extent steps = inputs_.extent(1);
    const bool is_short =
        steps.is_number() && (steps.number() <= kShortLoop || op_.avoids_control_flow());
    const Extent together = is_short ? 0 : steps / kStepsInBody * kStepsInBody;
    Tensors parts;
    if (together != 0) parts.push_back(run(0, together / kStepsInBody, kStepsInBody, states));
    if (together != steps || parts.empty())
      parts.push_back(run(together, steps - together, 1, states));
    const Tensor all = join(parts, 0);
    Tensors sides;
    for (int64_t side = 0; side < std::ssize(is_reversed_); ++side)
      sides.push_back(is_reversed_[side] ? flip(slice(all, 1, side, 1), 0)
                                         : slice(all, 1, side, 1));
    return join(sides, 1);
  }

 private:
  Tensor run(Extent first, Extent rounds, int64_t in_each, Tensors& states) const {
    Builder& builder = op_.builder();
    const Step last =
        repeat(op_, rounds, {states.begin(), states.end()},
               [&](Tensor round, Tensor, const Objects& carried) {
                 const Tensor times =
                     builder.fold(times_of(round * in_each + builder.number(first), in_each));
                 const Tensor inputs = inputs_at(times);
                 Tensors own;
                 for (const Object& state : carried) own.push_back(state.tensor);
                 Tensors outputs;
                 for (int64_t i = 0; i < in_each; ++i)
                   outputs.push_back(step(slice_at(inputs, 1, i), slice_at(times, 1, i), own));
                 return Step{{own.begin(), own.end()}, {stack(outputs, 0)}};
               });
    std::ranges::transform(last.states, states.begin(), &Object::as_tensor);
    return reshape(last.rows[0], Shape{rounds * in_each} + states[0].shape());
  }

  // [directions, count]
  Tensor times_of(Tensor first, int64_t count) const {
    Builder& builder = op_.builder();
    const Tensor taken = first + builder.iota(count);
    const Tensor reverses = builder.constant(DType::boolean, {std::ssize(is_reversed_), 1},
                                             {is_reversed_.begin(), is_reversed_.end()});
    return select(reverses, builder.number(inputs_.extent(1)) - 1 - taken, taken);
  }

  Tensor inputs_at(Tensor times) const {
    const Shape shape = inputs_.shape();
    const Tensor rows = reshape(inputs_, Shape{shape[0] * shape[1]} + subshape(shape, 2));
    Builder& builder = op_.builder();
    const Tensor indices = builder.fold(positions(times, 0) * builder.number(shape[1]) + times);
    return indices.is_constant() ? reshape(take(rows, indices.to_vector<int64_t>(), 0),
                                           with_extent(shape, 1, times.extent(1)))
                                 : gather(rows, indices, 0);
  }

  Tensor step(Tensor input, Tensor times, Tensors& states) const {
    const Tensors next = layer_.step(cell_, input, states);
    const Tensor is_running =
        lengths_ ? along(times, 0, 3) < along(cast(lengths_, DType::i64), 1, 3) : Tensor();
    for (size_t i = 0; i < states.size(); ++i)
      states[i] = lengths_ ? select(is_running, next[i], states[i]) : next[i];
    return lengths_ ? select(is_running, next[0], 0) : next[0];
  }

  Op& op_;
  const Layer& layer_;
  const Cell& cell_;
  Tensor inputs_;
  Tensor lengths_;
  std::vector<bool> is_reversed_;
};

Objects lower_layer(Op& op, const Layer& layer) {
  Builder& builder = op.builder();
  op.ignore({"output_sequence"});  // Until opset 7 it said whether the first output is there.
  const bool is_batch_first = op.get_flag("layout");
  const auto swap_for_layout = [&](Tensor x) { return is_batch_first ? move_axis(x, 0, 1) : x; };
  const std::string_view direction =
      op.get_choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  require_rank(op.input(0), 3, "the input");
  require_rank(op.input(1), 3, "W");
  const Extent features = op.input(1).extent(layer.is_quantized ? 1 : 2);
  const Tensor x =
      with_shape(swap_for_layout(op.input(0)),
                 with_extent(swap_for_layout(op.input(0)).shape(), 2, features), "the input");
  const Extent batch = x.extent(1);
  const Extent hidden = op.has("hidden_size") ? op.get_int("hidden_size") : op.input(2).extent(-1);
  const Extent width = hidden * layer.gate_count;
  const auto operand = [&](size_t index, const Shape& shape, std::string_view name) {
    return with_shape(op.optional_input(index), shape, name);
  };
  const Weights input_weights = read_weights(op, layer, 1, {directions, features, width});
  const Weights recurrence = read_weights(op, layer, 2, {directions, hidden, width});
  const Tensor biases = operand(3, {directions, width * 2}, "B");
  const Tensor lengths = operand(4, {batch}, "sequence_lens");
  const Tensor peepholes =
      layer.state_count == 2 ? operand(7, {directions, hidden * 3}, "P") : Tensor();

  const Shape state_shape{directions, batch, hidden};
  Tensors initial;
  for (size_t i = kFirstStateInput; i < kFirstStateInput + layer.state_count; ++i) {
    initial.push_back(
        op.has_input(i) ? with_shape(swap_for_layout(op.input(i)), state_shape, "an initial state")
                        : builder.full(x.dtype(), state_shape, 0));
  }
  const std::vector<Activation> activations = read_activations(op, layer, directions);
  const size_t each = layer.default_activations.size();
  const bool are_alike =
      std::ranges::equal(std::span(activations).first(each), std::span(activations).last(each));
  const int64_t together = are_alike ? directions : 1;
  const bool is_variant = !layer.variant_flag.empty() && op.get_flag(layer.variant_flag);
  const Extent early = layer.step == gru_step ? hidden * 2 : width;

  Tensors outputs;
  std::vector<Tensors> finals(layer.state_count);
  for (int64_t side = 0; side < directions; side += together) {
    const auto own = [&](Tensor both) { return slice(both, 0, side, together); };
    const auto row = [&](Tensor both, Extent first, Extent count) {
      return both ? builder.fold(unsqueeze(slice(own(both), 1, first, count), 1)) : Tensor();
    };
    const Weights weights = recurrence.part(0, side, together);
    const Cell cell{.hidden = hidden,
                    .recurrence = is_variant ? weights : weights.part(2, 0, early),
                    .late_recurrence = weights.part(2, early, width - early),
                    .late_bias = row(biases, width + early, width - early),
                    .peepholes = row(peepholes, 0, hidden * 3),
                    .activations = std::span(activations).subspan(side * each, each),
                    .clip = op.has("clip") ? std::optional(op.get_float("clip")) : std::nullopt,
                    .is_variant = is_variant};
    Tensor projected = input_weights.part(0, side, together).times(unsqueeze(as_matrix(x, 2), 0));
    if (biases)
      projected = projected + (row(biases, 0, width) +
                               pad_axis(row(biases, width, early), 2, 0, width - early, 0));
    Tensors states;
    for (const Tensor both : initial) states.push_back(own(both));
    std::vector<bool> is_reversed{direction == "reverse" || side == 1, true};
    is_reversed.resize(together);
    outputs.push_back(Stepper(op, layer, cell,
                              reshape(projected, {together, x.extent(0), batch, width}), lengths,
                              is_reversed)
                          .run(states));
    for (size_t i = 0; i < states.size(); ++i) finals[i].push_back(states[i]);
  }

  const Tensor y = conform(join(outputs, 1), Shape{x.extent(0)} + state_shape);
  Objects results{is_batch_first ? move_axis(y, 2, 0) : y};
  for (const Tensors& sides : finals) results.emplace_back(swap_for_layout(join(sides, 0)));
  return results;
}

Objects lower_rnn(Op& op) { return lower_layer(op, {1, 1, {"Tanh"}, "", rnn_step}); }

Objects lower_gru(Op& op) {
  return lower_layer(op, {3, 1, {"Sigmoid", "Tanh"}, "linear_before_reset", gru_step});
}

template <bool IsQuantized>
Objects lower_lstm(Op& op) {
  return lower_layer(op,
                     {4, 2, {"Sigmoid", "Tanh", "Tanh"}, "input_forget", lstm_step, IsQuantized});
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"GRU", 3, widened(lower_gru)},
      {"LSTM", 1, widened(lower_lstm<false>)},
      {"RNN", 1, widened(lower_rnn)},
      {"com.microsoft.DynamicQuantizeLSTM", 1, lower_lstm<true>},
  };
}

}  // namespace graft::onnx
