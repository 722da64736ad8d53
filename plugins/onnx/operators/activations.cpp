#include "operators/activations.hpp"

#include <cctype>
#include <cfloat>
#include <cmath>

#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

using Parameters = std::span<const double>;

Tensor elu(Tensor x, double alpha) { return select(x < 0, alpha * unary("expm1", x), x); }

const std::vector<Activation>& named_activations() {
  static const std::vector<Activation> kActivations{
      {"Affine", {1, 0}, [](Tensor x, Parameters p) { return p[0] * x + p[1]; }},
      {"Elu", {1}, [](Tensor x, Parameters p) { return elu(x, p[0]); }},
      {"HardSigmoid",
       {0.2F, 0.5},
       [](Tensor x, Parameters p) {
         return unary("hard_sigmoid", x, {{"alpha", p[0]}, {"beta", p[1]}});
       }},
      {"LeakyRelu",
       {0.01F},
       [](Tensor x, Parameters p) { return unary("leaky_relu", x, {{"alpha", p[0]}}); }},
      {"Relu", {}, [](Tensor x, Parameters) { return unary("relu", x); }},
      {"ScaledTanh", {1, 1}, [](Tensor x, Parameters p) { return p[0] * tanh(p[1] * x); }},
      {"Sigmoid", {}, [](Tensor x, Parameters) { return sigmoid(x); }},
      {"Softplus", {}, [](Tensor x, Parameters) { return softplus(x); }},
      {"Softsign", {}, [](Tensor x, Parameters) { return x / (1 + abs(x)); }},
      {"Tanh", {}, [](Tensor x, Parameters) { return tanh(x); }},
      {"ThresholdedRelu", {1}, [](Tensor x, Parameters p) { return select(x > p[0], x, 0); }},
  };
  return kActivations;
}

Tensor lower_named(Op& op, std::string_view name) {
  Activation activation = find_activation(name);
  for (size_t i = 0; i < activation.parameters.size(); ++i)
    activation.parameters[i] = op.get_float(i == 0 ? "alpha" : "beta", activation.parameters[i]);
  return activation(op.input(0));
}

Tensor lower_clip(Op& op) {
  Tensor x = op.input(0);
  if (op.opset() < 11) {
    return unary("clip", x,
                 {{"min", op.get_float("min", -FLT_MAX)}, {"max", op.get_float("max", FLT_MAX)}});
  }
  const Tensor low = op.optional_input(1);
  const Tensor high = op.optional_input(2);
  // NaN stands for a bound that the composite cannot take.
  const auto as_number = [&](Tensor bound, double fallback) -> double {
    if (!bound) return fallback;
    const bool is_fixed = bound.is_constant() && bound.element_count() == 1;
    return is_fixed && bound.dtype() == x.dtype() ? bound.to_vector<double>()[0] : NAN;
  };
  const double min = as_number(low, -INFINITY);
  const double max = as_number(high, INFINITY);
  if (is_float(x.dtype()) && min <= max) return unary("clip", x, {{"min", min}, {"max", max}});
  if (low) x = maximum(x, as_scalar(low));
  return high ? minimum(x, as_scalar(high)) : x;
}

Tensor lower_prelu(Op& op) {
  const Tensor x = op.input(0);
  Tensor slope = op.input(1);
  // Before opset 7, a vector has one slope for each channel.
  if (op.opset() < 7 && slope.rank() == 1 && x.rank() > 1) slope = along(slope, 1, x.rank());
  return select(x < 0, x * slope, x);
}

Tensor lower_selu(Op& op) {
  return op.get_float("gamma", 1.05070102214813232421875) *
         elu(op.input(0), op.get_float("alpha", 1.67326319217681884765625));
}

Tensor lower_celu(Op& op) {
  const Tensor x = op.input(0);
  const double alpha = op.get_float("alpha", 1);
  return maximum(x, 0) + minimum(0, alpha * unary("expm1", x / alpha));
}

Tensor lower_gelu(Op& op) {
  return unary("gelu", op.input(0),
               {{"approximation", op.get_choice("approximate", {"none", "tanh"})}});
}

Tensor lower_mish(Op& op) {
  const Tensor x = op.input(0);
  return x * tanh(softplus(x));
}

Tensor lower_swish(Op& op) {
  const Tensor x = op.input(0);
  const double alpha = op.get_float("alpha", 1);
  return alpha == 1 ? unary("silu", x) : x * sigmoid(alpha * x);
}

// The first input's activation times the second.
template <Tensor (*Gate)(Op&)>
Tensor lower_gated(Op& op) {
  return Gate(op) * conform(op.input(1), op.input(0).shape());
}

Tensor lower_shrink(Op& op) {
  const DType dtype = op.input(0).dtype();
  const Tensor x = is_integer(dtype) ? cast(op.input(0), DType::f64) : op.input(0);
  const double bias = op.get_float("bias", 0);
  const double threshold = op.get_float("lambd", 0.5);
  return cast(select(x < -threshold, x + bias, select(x > threshold, x - bias, 0)), dtype);
}

Tensor log_softmax(Tensor x, int64_t axis) { return unary("log_softmax", x, {{"axis", axis}}); }

Tensor hardmax(Tensor x, int64_t axis) {
  if (x.extent(axis) == 0) return x;
  return cast(equal(positions(x, axis), position_of_extreme(x, axis, true)), x.dtype());
}

// Before opset 13, these work on all axes from `axis` on as if they were one.
template <Tensor (*Formula)(Tensor, int64_t)>
Tensor lower_along_axis(Op& op) {
  const Tensor x = op.input(0);
  const int64_t axis = normalize_axis(op.get_int("axis", op.opset() < 13 ? 1 : -1), x.rank());
  if (op.opset() >= 13 || axis == x.rank() - 1) return Formula(x, axis);
  return reshape(Formula(as_matrix(x, axis), 1), x.shape());
}

Objects lower_dropout(Op& op) {
  const Tensor x = op.input(0);
  op.ignore({"ratio", "seed", "is_test"});
  const Tensor ratio = op.has_input(1) ? op.input(1) : op.builder().scalar(DType::f32, 0.5);
  const Tensor trains = op.has_input(2) ? op.setting(op.input(2)) : Tensor();
  if (trains && op.number_at(trains, 0) != 0) {
    constexpr std::string_view kReason = "it drops elements for training";
    const Tensor drops = op.builder().fold(as_scalar(trains) & (as_scalar(op.setting(ratio)) > 0));
    if (op.number_at(drops, 0) == 1) throw unsupported(kReason);
    op.require_that(~drops, kReason);
  }
  return {x, op.builder().full(op.opset() < 10 ? x.dtype() : DType::boolean, x.shape(), 1)};
}

}  // namespace

Activation find_activation(std::string_view name) {
  const auto lower_case = [](unsigned char letter) { return std::tolower(letter); };
  for (const Activation& activation : named_activations()) {
    if (std::ranges::equal(activation.name, name, {}, lower_case, lower_case)) return activation;
  }
  throw unsupported("the activation '", name, "' is not supported");
}

Operators activation_operators() {
  return {
      {"Celu", 12, widened(lower_celu)},
      {"Clip", 6, lower_clip, "From opset 11, a bound that is left out lets infinities through"},
      {"Dropout", 6, lower_dropout, "Not in training mode"},
      {"Elu", 6, widened([](Op& op) { return lower_named(op, "Elu"); })},
      {"GeGLU", 29, widened(lower_gated<lower_gelu>)},
      {"Gelu", 20, lower_gelu},
      {"HardSigmoid", 6, [](Op& op) { return lower_named(op, "HardSigmoid"); }},
      {"HardSwish", 14, [](Op& op) { return unary("hard_swish", op.input(0)); }},
      {"Hardmax", 1, lower_along_axis<hardmax>},
      {"LeakyRelu", 6, [](Op& op) { return lower_named(op, "LeakyRelu"); }},
      {"LogSoftmax", 1, lower_along_axis<log_softmax>},
      {"Mish", 18, widened(lower_mish)},
      {"PRelu", 6, lower_prelu},
      {"Relu", 6, [](Op& op) { return lower_named(op, "Relu"); }},
      {"Selu", 6, widened(lower_selu)},
      {"Shrink", 9, widened(lower_shrink)},
      {"Sigmoid", 6, [](Op& op) { return lower_named(op, "Sigmoid"); }},
      {"Softmax", 1, lower_along_axis<softmax>},
      {"Softplus", 1, widened([](Op& op) { return lower_named(op, "Softplus"); })},
      {"Softsign", 1, widened([](Op& op) { return lower_named(op, "Softsign"); })},
      {"SwiGLU", 28, widened(lower_gated<lower_swish>)},
      {"Swish", 24, widened(lower_swish)},
      {"ThresholdedRelu", 10, widened([](Op& op) { return lower_named(op, "ThresholdedRelu"); })},
  };
}

}  // namespace graft::onnx
