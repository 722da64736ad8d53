// The fused and quantised operators that ONNX Runtime's tools write into models.
#include <cmath>

#include "operators/activations.hpp"
#include "operators/attention.hpp"
#include "operators/linear_algebra.hpp"
#include "operators/operators.hpp"
#include "operators/pooling.hpp"
#include "operators/quantization.hpp"
#include "operators/window.hpp"

namespace graft::onnx {
namespace {

Tensor plus_optional(Tensor x, Tensor addend) { return addend ? x + addend : x; }

void refuse_outputs(const Op& op, std::initializer_list<size_t> indices) {
  for (const size_t index : indices) {
    if (op.has_output(index)) throw unsupported("output ", index, " is not supported");
  }
}

void refuse_inputs(const Op& op, std::initializer_list<size_t> indices) {
  for (const size_t index : indices) {
    if (op.has_input(index)) throw unsupported("input ", index, " is not supported");
  }
}

Tensor biased_gelu(Op& op, std::string_view approximation) {
  return unary("gelu", plus_optional(op.input(0), op.optional_input(1)),
               {{"approximation", approximation}});
}

Tensor lower_quick_gelu(Op& op) {
  const Tensor x = op.input(0);
  return x * sigmoid(op.get_float("alpha", 1.702) * x);
}

Tensor lower_fused_conv(Op& op) {
  const Tensor y = plus_optional(convolve(op, op.input(0), op.input(1), op.optional_input(2)),
                                 op.optional_input(3));
  if (!op.has("activation")) return y;
  const std::string name = op.get_string("activation");
  const std::vector<double> parameters = op.get_floats("activation_params");
  if (name == "Clip" && parameters.size() == 2)
    return unary("clip", y, {{"min", parameters[0]}, {"max", parameters[1]}});
  Activation activation = find_activation(name);
  require(parameters.size() == activation.parameters.size(), name, " does not take the parameters ",
          parameters);
  activation.parameters = parameters;
  return activation(y);
}

Tensor lower_fused_gemm(Op& op) {
  Activation activation = find_activation(op.get_string("activation"));
  for (size_t i = 0; i < activation.parameters.size(); ++i) {
    activation.parameters[i] =
        op.get_float(i == 0 ? "activation_alpha" : "activation_beta", activation.parameters[i]);
  }
  return activation(gemm(op, op.input(0), op.input(1), op.optional_input(2),
                         op.get_float("alpha", 1), op.get_float("beta", 1)));
}

Tensor lower_fused_mat_mul(Op& op) {
  const auto operand = [&](size_t index, std::string_view batch_flag, std::string_view flag) {
    const Tensor x = op.get_flag(batch_flag) ? move_axis(op.input(index), 0, -2) : op.input(index);
    return op.get_flag(flag) && x.rank() > 1 ? transpose_matrices(x) : x;
  };
  const Tensor y =
      multiply_matrices(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB"));
  const double alpha = op.get_float("alpha", 1);
  return alpha == 1 ? y : y * alpha;
}

Tensor normalize_last_axis(Op& op, std::string_view composite, const Tensors& operands) {
  return op.builder().add(
      composite, operands,
      {{"axis", operands[0].rank() - 1}, {"epsilon", op.get_float("epsilon", 1e-12)}});
}

Objects lower_skip_layer_normalization(Op& op) {
  refuse_outputs(op, {1, 2});
  const Tensor sum = plus_optional(op.input(0) + op.input(1), op.optional_input(4));
  const Tensor shift = op.has_input(3) ? op.input(3) : op.builder().scalar(sum.dtype(), 0);
  return {normalize_last_axis(op, "layer_norm", {sum, op.input(2), shift}), {}, {}, sum};
}

Objects lower_skip_simplified_layer_normalization(Op& op) {
  refuse_outputs(op, {1, 2});
  const Tensor sum = plus_optional(op.input(0) + op.input(1), op.optional_input(3));
  return {normalize_last_axis(op, "rms_norm", {sum, op.input(2)}), {}, {}, sum};
}

Objects lower_embed_layer_normalization(Op& op) {
  const Tensor tokens = op.input(0);
  require_rank(tokens, 2, "the tensor of tokens");
  const bool has_lengths = op.get_flag("mask_index_type", true);
  if (!has_lengths && op.has_input(7)) throw unsupported("mask_index_type = 0 is not supported");
  Tensor sum = gather(op.input(2), tokens, 0) + (op.has_input(8)
                                                     ? gather(op.input(3), op.input(8), 0)
                                                     : slice(op.input(3), 0, 0, tokens.extent(1)));
  if (op.has_input(1)) sum = sum + gather(op.input(4), op.input(1), 0);
  const Tensor lengths =
      op.has_input(7) ? squeeze(reduce("sum", cast(equal(op.input(7), 1), DType::i32), {1}), 1)
                      : op.builder().full(DType::i32, {tokens.extent(0)}, 0);
  return {normalize_last_axis(op, "layer_norm", {sum, op.input(5), op.input(6)}), lengths, sum};
}

// `padding` is the number of keys of each sample, or a flag for each key or each pair.
Tensor attend_with_padding(Op& op, const Tensors& heads, Tensor padding, Tensor mask, Extent past) {
  const Tensor queries = heads[0];
  const Tensor keys = heads[1];
  const double hidden = op.get_float("mask_filter_value", -10000);
  if (padding) {
    Tensor is_visible;
    if (padding.shape() == Shape{queries.extent(0)}) {
      is_visible = op.builder().iota(keys.extent(2)) < along(cast(padding, DType::i64), 0, 4);
    } else if (padding.rank() == 2 || padding.rank() == 3) {
      is_visible = unsqueeze(padding.rank() == 2 ? unsqueeze(padding, 1) : padding, 1) > 0;
    } else {
      throw unsupported("a padding mask of shape ", padding.shape(), " is not supported");
    }
    mask = hide(mask, is_visible, hidden, queries.dtype());
  }
  if (op.get_flag("unidirectional")) {
    // ONNX Runtime counts the queries from the end of the past, and hides nothing from a lone one.
    Builder& builder = op.builder();
    const Tensor is_earlier =
        (builder.iota(keys.extent(2)) <= positions(queries, 2) + builder.number(past)) |
        equal(builder.number(queries.extent(2)), 1);
    mask = hide(mask, is_earlier, -INFINITY, queries.dtype());
  }
  return merge_heads(attend(queries, keys, heads[2], mask, read_scale(op, queries)));
}

Tensor lower_packed_attention(Op& op) {
  refuse_inputs(op, {4});
  refuse_outputs(op, {1});
  const Tensor packed = matmul(op.input(0), op.input(1), op.optional_input(2));
  const Dims sizes = op.get_ints("qkv_hidden_sizes", Dims(3, packed.dim(-1) / 3));
  require(sizes.size() == 3, "qkv_hidden_sizes needs 3 entries");
  Tensors heads = split(packed, -1, to_shape(sizes));
  for (Tensor& part : heads) part = split_heads(part, op.get_int("num_heads"));
  return attend_with_padding(op, heads, op.optional_input(3), op.optional_input(5), 0);
}

Objects lower_multi_head_attention(Op& op) {
  refuse_outputs(op, {3});
  if (!op.has_input(2) || op.input(0).rank() != 3 || op.input(1).rank() != 3)
    throw unsupported("packed or transposed inputs are not supported");
  Tensors heads{op.input(0), op.input(1), op.input(2)};
  const Tensors biases =
      op.has_input(3) ? split(op.input(3), 0, {heads[0].dim(2), heads[1].dim(2), heads[2].dim(2)})
                      : Tensors(3);
  for (size_t i = 0; i < heads.size(); ++i) {
    heads[i] = split_heads(plus_optional(heads[i], biases[i]), op.get_int("num_heads"));
    if (i > 0 && op.has_input(5 + i)) heads[i] = join({op.input(5 + i), heads[i]}, 2);
  }
  const Extent past = op.has_input(6) ? op.input(6).extent(2) : 0;
  return {attend_with_padding(op, heads, op.optional_input(4), op.optional_input(5), past),
          heads[1], heads[2]};
}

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

}  // namespace

Operators microsoft_operators() {
  return {
      {"com.microsoft.Attention", 1, lower_packed_attention, "Without past state or rotation"},
      {"com.microsoft.BiasGelu", 1, [](Op& op) { return biased_gelu(op, "none"); }},
      {"com.microsoft.DequantizeLinear", 1, lower_dequantize_linear},
      {"com.microsoft.DynamicQuantizeMatMul", 1, lower_dynamic_quantize_mat_mul},
      {"com.microsoft.EmbedLayerNormalization", 1, lower_embed_layer_normalization},
      {"com.microsoft.FastGelu", 1, [](Op& op) { return biased_gelu(op, "tanh"); }},
      {"com.microsoft.FusedConv", 1, lower_fused_conv},
      {"com.microsoft.FusedGemm", 1, lower_fused_gemm},
      {"com.microsoft.FusedMatMul", 1, lower_fused_mat_mul},
      {"com.microsoft.Gelu", 1, [](Op& op) { return unary("gelu", op.input(0)); }},
      {"com.microsoft.MatMulIntegerToFloat", 1, lower_mat_mul_integer_to_float},
      {"com.microsoft.MultiHeadAttention", 1, lower_multi_head_attention,
       "Separate queries, keys and values of rank 3"},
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
      {"com.microsoft.QuantizeLinear", 1, lower_quantize_linear},
      {"com.microsoft.QuickGelu", 1, widened(lower_quick_gelu)},
      {"com.microsoft.SkipLayerNormalization", 1, lower_skip_layer_normalization,
       "Without the statistics for training"},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 1,
       lower_skip_simplified_layer_normalization, "Without the statistics for training"},
  };
}

}  // namespace graft::onnx
