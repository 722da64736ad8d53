// The quantised operators that ONNX Runtime's tools write into models.
#include "operators/linear_algebra.hpp"
#include "operators/microsoft.hpp"
#include "operators/operators.hpp"
#include "operators/pooling.hpp"
#include "operators/quantization.hpp"

namespace graft::onnx {
namespace {

// The operand at `index`, which its scale and zero point follow.
Tensor real_operand(Op& op, size_t index) {
  return Quantization::read(op, index + 1).dequantize(op.input(index));
}

Tensor quantized_result(Op& op, Tensor y, size_t scale_index) {
  return Quantization::read(op, scale_index).quantize(y, op.input(0).dtype());
}

Tensor qlinear_binary(Op& op, std::string_view name) {
  return quantized_result(op, binary(name, real_operand(op, 0), real_operand(op, 3)), 6);
}

Tensor lower_qlinear_leaky_relu(Op& op) {
  const Tensor y =
      unary("leaky_relu", real_operand(op, 0), {{"alpha", op.get_float("alpha", 0.01)}});
  return quantized_result(op, y, 3);
}

Tensor lower_qlinear_global_average_pool(Op& op) {
  const Tensor x = real_operand(op, 0);
  const int64_t first = op.get_flag("channels_last") ? 1 : 2;
  return quantized_result(op, reduce("mean", x, axis_range(first, first + x.rank() - 2)), 3);
}

Tensor lower_qlinear_average_pool(Op& op) {
  const int64_t channels = op.get_flag("channels_last") ? -1 : 1;
  const Tensor y = average_pool(op, move_axis(real_operand(op, 0), channels, 1));
  return quantized_result(op, move_axis(y, 1, channels), 3);
}

// Its attribute `opset` says which Softmax it stands for.
Tensor lower_qlinear_softmax(Op& op) {
  const Tensor x = real_operand(op, 0);
  const int64_t axis = op.get_int("axis", -1);
  const Tensor y = op.get_int("opset") < 13 ? softmax(as_matrix(x, axis), 1) : softmax(x, axis);
  return quantized_result(op, reshape(y, x.shape()), 3);
}

Tensor lower_qlinear_concat(Op& op) {
  Tensors parts;
  for (size_t i = 2; i < op.input_count(); i += 3) parts.push_back(real_operand(op, i));
  return Quantization::read(op, 0).quantize(join(parts, op.get_int("axis")), op.input(1).dtype());
}

Tensor lower_qgemm(Op& op) {
  const Quantization a = Quantization::read(op, 1);
  const Quantization b = Quantization::read(op, 4);
  const Tensor b_zero_point =
      b.zero_point ? along(b.zero_point, op.get_flag("transB") ? 0 : 1, 2) : Tensor();
  const Tensor sums = gemm(op, centred(op.input(0), a.zero_point),
                           centred(op.input(3), b_zero_point), op.optional_input(6), 1, 1);
  const Tensor y = cast(sums, DType::f32) * (op.get_float("alpha", 1) * a.scale * b.scale);
  return op.has_input(7) ? quantized_result(op, y, 7) : y;
}

Tensor real_product(Tensor a, const Quantization& of_a, Tensor b, const Quantization& of_b,
                    Tensor bias) {
  const Tensor sums = multiply_integers(a, of_a.zero_point, b, of_b.zero_point);
  const Tensor scale = of_a.scale * of_b.scale;
  return plus_optional(cast(cast(sums, DType::f32) * widen(scale), scale.dtype()), bias);
}

Tensor lower_mat_mul_integer_to_float(Op& op) {
  return real_product(op.input(0), {as_scalar(op.input(2)), op.optional_input(4)}, op.input(1),
                      {op.input(3), op.optional_input(5)}, op.optional_input(6));
}

Tensor lower_dynamic_quantize_mat_mul(Op& op) {
  const Quantization fitted = Quantization::fit(op.input(0));
  return real_product(fitted.quantize(op.input(0), DType::u8), fitted, op.input(1),
                      Quantization::read(op, 2), op.optional_input(4));
}

Objects lower_qattention(Op& op) {
  const Tensor packed = real_product(op.input(0), {as_scalar(op.input(3)), op.optional_input(6)},
                                     op.input(1), {op.input(4), op.optional_input(7)}, op.input(2));
  return attend_packed(op, packed, op.optional_input(5), op.optional_input(8), {});
}

Objects lower_qembed_layer_normalization(Op& op) {
  return embed_tokens(op, {}, [&](Tensor stored, size_t index) {
    return Quantization{as_scalar(op.input(index + 6)), as_scalar(op.input(index + 11))}.dequantize(
        stored);
  });
}

Tensor lower_qlinear_where(Op& op) {
  const Tensor y = select(op.input(0), real_operand(op, 1), real_operand(op, 4));
  return Quantization::read(op, 7).quantize(y, op.input(1).dtype());
}

}  // namespace

Operators microsoft_quantized_operators() {
  return {
      {"com.microsoft.DynamicQuantizeMatMul", 1, lower_dynamic_quantize_mat_mul},
      {"com.microsoft.MatMulIntegerToFloat", 1, lower_mat_mul_integer_to_float},
      {"com.microsoft.QGemm", 1, lower_qgemm},
      {"com.microsoft.QLinearAdd", 1, [](Op& op) { return qlinear_binary(op, "add"); }},
      {"com.microsoft.QLinearAveragePool", 1, lower_qlinear_average_pool},
      {"com.microsoft.QLinearConcat", 1, lower_qlinear_concat},
      {"com.microsoft.QLinearGlobalAveragePool", 1, lower_qlinear_global_average_pool},
      {"com.microsoft.QLinearLeakyRelu", 1, lower_qlinear_leaky_relu},
      {"com.microsoft.QLinearMul", 1, [](Op& op) { return qlinear_binary(op, "mul"); }},
      {"com.microsoft.QLinearSigmoid", 1,
       [](Op& op) { return quantized_result(op, sigmoid(real_operand(op, 0)), 3); }},
      {"com.microsoft.QLinearSoftmax", 1, lower_qlinear_softmax},
      {"com.microsoft.NhwcMaxPool", 1,
       [](Op& op) { return move_axis(max_pool(op, move_axis(op.input(0), -1, 1)), 1, -1); }},
      {"com.microsoft.QAttention", 1, lower_qattention, "Without rotation"},
      {"com.microsoft.QEmbedLayerNormalization", 1, lower_qembed_layer_normalization},
      {"com.microsoft.QLinearWhere", 1, lower_qlinear_where},
  };
}

}  // namespace graft::onnx
