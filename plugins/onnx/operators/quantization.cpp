// Integer products are exact in i32; only the scaling after them rounds.
#include "operators/quantization.hpp"

#include <array>

#include "expression/small_types.hpp"
#include "operators/blocks.hpp"
#include "operators/linear_algebra.hpp"
#include "operators/operators.hpp"
#include "operators/window.hpp"

namespace graft::onnx {
namespace {

// A parameter for the whole tensor, or a vector laid along one axis.
Tensor per_axis(Tensor parameter, int64_t axis, int64_t rank) {
  if (!parameter) return {};
  if (product(parameter.shape()) == 1 || (axis >= rank && !is_static(parameter.shape())))
    return as_scalar(parameter);
  return parameter.rank() == 1 ? along(parameter, axis, rank) : parameter;
}

// The parameter with the extents of `x` on the axes along which it varies.
Tensor fitted_to(Tensor parameter, Tensor x) {
  if (is_static(parameter.shape() + x.shape()) || parameter.rank() > x.rank()) return parameter;
  Shape shape = parameter.shape();
  for (int64_t axis = -parameter.rank(); axis < 0; ++axis) {
    if (parameter.extent(axis) != 1) shape.end()[axis] = x.extent(axis);
  }
  return stretch(parameter, shape);
}

// The scale and zero point of QuantizeLinear and DequantizeLinear, which may be of coded types.
Quantization read_granular(Op& op) {
  const std::array types{op.object(1).coded, op.object(2).coded};
  op.read_codes();
  const Tensor x = op.input(0);
  const int64_t axis = op.get_int("axis", 1);
  const Extent block = op.get_int("block_size", 0);
  const auto spread = [&](size_t index) {
    Tensor parameter = index == 1 ? op.input(1) : op.optional_input(2);
    if (types[index - 1]) parameter = decode(parameter, *types[index - 1]);
    if (!parameter || block == 0) return per_axis(parameter, axis, x.rank());
    const Extent extent = x.extent(axis);
    parameter = with_shape(parameter, with_extent(x.shape(), axis, (extent + block - 1) / block),
                           "a parameter for blocks");
    return slice(
        repeat_each(parameter, axis, extent.is_number() ? Extent::min(block, extent) : block), axis,
        0, extent);
  };
  return {spread(1), spread(2)};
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
  const int64_t channels = op.get_flag("channels_last") ? -1 : 1;
  const Tensor sums = convolve_integers(op, move_axis(op.input(0), channels, 1), op.input(2),
                                        op.input(3), op.input(5), op.optional_input(8));
  return move_axis(
      requantize(op, sums, as_scalar(op.input(1)) * per_axis(op.input(4), 1, sums.rank())), 1,
      channels);
}

Objects lower_quantize_linear(Op& op) {
  const bool saturates = op.get_flag("saturate", true);
  const Object zero_point = op.object(2);
  const ElementType& stated =
      zero_point.coded ? *zero_point.coded
                       : element_type(zero_point ? zero_point.tensor.dtype() : DType::u8);
  const ElementType& to = op.get_int("output_dtype", 0) == 0 ? stated : op.get_type("output_dtype");
  require(!zero_point || &to == &stated, "output_dtype differs from the zero point's ",
          stated.name);
  op.input(0);  // It may not be coded.
  Quantization quantization = read_granular(op);
  DType precision = op.get_dtype("precision", quantization.scale.dtype());
  if (!is_float(precision)) precision = DType::f64;
  quantization.scale = cast(quantization.scale, precision);
  const Tensor x = cast(op.input(0), precision);
  if (to.kind == ElementType::Kind::kSmallFloat) {
    // The standard has no use for the zero point of an 8-bit float.
    const Tensor scaled = cast(x / quantization.scale, DType::f32);
    return {{encode_float(to.bits < 8 && zero_point ? scaled + quantization.zero_point : scaled, to,
                          saturates),
             &to}};
  }
  const bool is_small = to.kind == ElementType::Kind::kSmallInteger;
  require(is_small || !to.is_coded(), "it cannot give the element type ", to.name);
  const Tensor y = quantization.quantize(x, to.dtype);
  return {{is_small ? saturate_to_bits(y, to.bits) : y, &to}};
}

Tensor lower_dequantize_linear(Op& op) {
  const ElementType* coded = op.object(0).coded;
  const bool is_small = coded && coded->kind == ElementType::Kind::kSmallInteger;
  const bool has_plain_scale = !op.object(1).coded;
  Quantization quantization = read_granular(op);
  if (has_plain_scale && (is_small || (!coded && bit_width(op.input(0).dtype()) == 8))) {
    if (const Tensor y = dequantize_packed(op, is_small ? coded->bits : 8))
      return cast(y, op.get_dtype("output_dtype", op.input(1).dtype()));
  }
  const DType to = op.get_dtype("output_dtype", quantization.scale.dtype());
  const Tensor x = coded ? decode(op.input(0), *coded) : op.input(0);
  if (coded && is_float(x.dtype()))
    return cast((quantization.zero_point ? x - quantization.zero_point : x) *
                    cast(quantization.scale, DType::f32),
                to);
  if (to != quantization.scale.dtype()) quantization.scale = widen(quantization.scale);
  return cast(quantization.dequantize(x), to);
}

}  // namespace

Quantization Quantization::read(Op& op, size_t index) {
  return {per_axis(op.input(index), 0, 1), per_axis(op.optional_input(index + 1), 0, 1)};
}

Quantization Quantization::fit(Tensor x, const Dims& axes) {
  constexpr double kSteps = 255;
  const bool is_whole = axes.empty() && x.dtype() == DType::f32;
  const Tensor range = is_whole ? x.builder().add("graft.range", {x}) : Tensor();
  const auto extreme = [&](std::string_view kind, int64_t place) {
    if (is_whole) return as_scalar(slice(range, 0, place, 1));
    const Tensor own =
        axes.empty() ? as_scalar(reduce(kind, flatten(x), {0})) : reduce(kind, x, axes);
    return binary(kind, own, x.builder().scalar(x.dtype(), 0));
  };
  const Tensor lowest = extreme("min", 0);
  const Tensor highest = extreme("max", 1);
  const Tensor scale = select(equal(lowest, highest), 1, (highest - lowest) / kSteps);
  return {scale, cast(round(-lowest / scale), DType::u8)};
}

Tensor Quantization::quantize(Tensor x, DType to) const {
  Builder& builder = x.builder();
  return builder.add("quantize", {x, fitted_to(scale, x),
                                  zero_point ? fitted_to(zero_point, x) : builder.scalar(to, 0)});
}

Tensor Quantization::dequantize(Tensor x) const {
  Builder& builder = x.builder();
  return builder.add("dequantize",
                     {x, fitted_to(scale, x),
                      zero_point ? fitted_to(zero_point, x) : builder.scalar(x.dtype(), 0)});
}

Tensor centred(Tensor x, Tensor zero_point) {
  require(is_integer(x.dtype()), "a tensor of ", x.dtype(), " stands where integers are needed");
  return zero_point ? cast(x, DType::i32) - cast(zero_point, DType::i32) : cast(x, DType::i32);
}

Tensor multiply_integers(Tensor a, Tensor a_zero_point, Tensor b, Tensor b_zero_point) {
  return multiply_matrices(centred(a, per_axis(a_zero_point, 0, 2)),
                           centred(b, per_axis(b_zero_point, 0, 1)));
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
      {"com.microsoft.DequantizeLinear", 1, lower_dequantize_linear},
      {"com.microsoft.MatMulInteger16", 1, lower_mat_mul_integer},
      {"com.microsoft.QLinearConv", 1, lower_qlinear_conv},
      {"com.microsoft.QuantizeLinear", 1, lower_quantize_linear},
  };
}

}  // namespace graft::onnx
