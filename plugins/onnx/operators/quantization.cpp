// Integer products are exact in i32; only the scaling after them rounds.
#include "operators/quantization.hpp"

#include "operators/linear_algebra.hpp"
#include "operators/operators.hpp"
#include "operators/window.hpp"

namespace graft::onnx {
namespace {

// A parameter for the whole tensor, or a vector laid along one axis.
Tensor per_axis(Tensor parameter, int64_t axis, int64_t rank) {
  if (!parameter) return {};
  if (product(parameter.shape()) == 1) return as_scalar(parameter);
  return parameter.rank() == 1 ? along(parameter, axis, rank) : parameter;
}

// The scale and zero point of QuantizeLinear and DequantizeLinear.
Quantization read_granular(Op& op) {
  const Tensor x = op.input(0);
  const int64_t axis = op.get_int("axis", 1);
  const Extent block = op.get_int("block_size", 0);
  const auto spread = [&](Tensor parameter) {
    if (!parameter || block == 0) return per_axis(parameter, axis, x.rank());
    require_shape(parameter, with_extent(x.shape(), axis, divide_up(x.dim(axis), block.number())),
                  "a parameter for blocks");
    return slice(repeat_each(parameter, axis, Extent::min(block, x.extent(axis))), axis, 0,
                 x.extent(axis));
  };
  return {spread(op.input(1)), spread(op.optional_input(2))};
}

Objects lower_dynamic_quantize_linear(Op& op) {
  const Quantization fitted = Quantization::fit(op.input(0));
  return {fitted.quantize(op.input(0), DType::u8), fitted.scale, fitted.zero_point};
}

Tensor lower_mat_mul_integer(Op& op) {
  return multiply_integers(op.input(0), op.optional_input(2), op.input(1), op.optional_input(3));
}

Tensor convolve_integers(Op& op, Tensor x, Tensor x_zero_point, Tensor w, Tensor w_zero_point,
                         Tensor bias) {
  return convolve(op, centred(x, per_axis(x_zero_point, 1, x.rank())),
                  centred(w, per_axis(w_zero_point, 0, w.rank())), bias);
}

Tensor lower_conv_integer(Op& op) {
  return convolve_integers(op, op.input(0), op.optional_input(2), op.input(1), op.optional_input(3),
                           {});
}

// Brings sums whose unit is `scale` to the output's quantisation, which is in inputs 6 and 7.
Tensor requantize(Op& op, Tensor sums, Tensor scale) {
  const Tensor zero_point = op.input(7);
  const Tensor steps = cast(sums, DType::f32) * widen(scale / as_scalar(op.input(6)));
  const Quantization output{op.builder().scalar(DType::f32, 1), as_scalar(zero_point)};
  return output.quantize(steps, zero_point.dtype());
}

Tensor lower_qlinear_mat_mul(Op& op) {
  const Tensor sums = multiply_integers(op.input(0), op.input(2), op.input(3), op.input(5));
  return requantize(op, sums, per_axis(op.input(1), 0, 2) * per_axis(op.input(4), 0, 1));
}

Tensor lower_qlinear_conv(Op& op) {
  const Tensor sums = convolve_integers(op, op.input(0), op.input(2), op.input(3), op.input(5),
                                        op.optional_input(8));
  return requantize(op, sums, as_scalar(op.input(1)) * per_axis(op.input(4), 1, sums.rank()));
}

}  // namespace

Quantization Quantization::read(Op& op, size_t index) {
  return {per_axis(op.input(index), 0, 1), per_axis(op.optional_input(index + 1), 0, 1)};
}

Quantization Quantization::fit(Tensor x) {
  constexpr double kSteps = 255;
  const Tensor lowest = minimum(as_scalar(reduce("min", flatten(x), {0})), 0);
  const Tensor highest = maximum(as_scalar(reduce("max", flatten(x), {0})), 0);
  const Tensor scale = select(equal(lowest, highest), 1, (highest - lowest) / kSteps);
  return {scale, cast(round(-lowest / scale), DType::u8)};
}

Tensor Quantization::quantize(Tensor x, DType to) const {
  Builder& builder = x.builder();
  return builder.add("quantize", {x, scale, zero_point ? zero_point : builder.scalar(to, 0)});
}

Tensor Quantization::dequantize(Tensor x) const {
  Builder& builder = x.builder();
  return builder.add("dequantize",
                     {x, scale, zero_point ? zero_point : builder.scalar(x.dtype(), 0)});
}

Tensor centred(Tensor x, Tensor zero_point) {
  require(is_integer(x.dtype()), "a tensor of ", x.dtype(), " stands where integers are needed");
  return zero_point ? cast(x, DType::i32) - cast(zero_point, DType::i32) : cast(x, DType::i32);
}

Tensor multiply_integers(Tensor a, Tensor a_zero_point, Tensor b, Tensor b_zero_point) {
  return multiply_matrices(centred(a, per_axis(a_zero_point, 0, 2)),
                           centred(b, per_axis(b_zero_point, 0, 1)));
}

Tensor lower_quantize_linear(Op& op) {
  op.ignore({"saturate"});  // It applies to 8-bit floats, which are refused.
  Quantization quantization = read_granular(op);
  const DType stated = op.has_input(2) ? op.input(2).dtype() : DType::u8;
  const DType to = op.get_dtype("output_dtype", stated);
  require(!op.has_input(2) || to == stated, "output_dtype differs from the zero point's ", stated);
  DType precision = op.get_dtype("precision", quantization.scale.dtype());
  if (!is_float(precision)) precision = DType::f64;
  quantization.scale = cast(quantization.scale, precision);
  return quantization.quantize(cast(op.input(0), precision), to);
}

Tensor lower_dequantize_linear(Op& op) {
  Quantization quantization = read_granular(op);
  const DType to = op.get_dtype("output_dtype", quantization.scale.dtype());
  if (to != quantization.scale.dtype()) quantization.scale = widen(quantization.scale);
  return cast(quantization.dequantize(op.input(0)), to);
}

Operators quantization_operators() {
  return {
      {"ConvInteger", 10, lower_conv_integer},
      {"DequantizeLinear", 10, lower_dequantize_linear},
      {"DynamicQuantizeLinear", 11, lower_dynamic_quantize_linear},
      {"MatMulInteger", 10, lower_mat_mul_integer},
      {"QLinearConv", 10, lower_qlinear_conv},
      {"QLinearMatMul", 10, lower_qlinear_mat_mul},
      {"QuantizeLinear", 10, lower_quantize_linear},
  };
}

}  // namespace graft::onnx
