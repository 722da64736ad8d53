// The fused operators that ONNX Runtime's tools write into models.
#include <cmath>

#include "operators/microsoft.hpp"

#include "operators/activations.hpp"
#include "operators/attention.hpp"
#include "operators/linear_algebra.hpp"
#include "operators/operators.hpp"
#include "operators/window.hpp"

namespace graft::onnx {
namespace {

void refuse_outputs(const Op& op, std::initializer_list<size_t> indices) {
  for (const size_t index : indices) {
    if (op.has_output(index)) throw unsupported("output ", index, " is not supported");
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
  if (!op.get_flag("mask_index_type", true) && op.has_input(7))
    throw unsupported("mask_index_type = 0 is not supported");
  return embed_tokens(op, op.optional_input(8), [](Tensor stored, size_t) { return stored; });
}

// `padding` is the range of keys of each sample, or a flag for each key or each pair.
Tensor attend_with_padding(Op& op, const Tensors& heads, Tensor padding, Tensor mask, Extent past) {
  const Tensor queries = heads[0];
  const Tensor keys = heads[1];
  const double hidden = op.get_float("mask_filter_value", -10000);
  if (padding) {
    Tensor is_visible;
    if (padding.rank() == 1) {
      // The ends of the samples, which their starts may follow.
      const Extent batch = queries.extent(0);
      const Tensor edges =
          pad_axis(cast(padding, DType::i64), 0, 0, (batch * 2) - padding.extent(0), 0);
      const Tensor key = op.builder().iota(keys.extent(2));
      is_visible = (key < along(slice(edges, 0, 0, batch), 0, 4)) &
                   (key >= along(slice(edges, 0, batch, batch), 0, 4));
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
  return merge_heads(attend(queries, keys, heads[2], mask, Scale::read(op, queries)));
}

Objects lower_packed_attention(Op& op) {
  return attend_packed(op, matmul(op.input(0), op.input(1), op.optional_input(2)),
                       op.optional_input(3), op.optional_input(4), op.optional_input(5));
}

Objects lower_multi_head_attention(Op& op) {
  refuse_outputs(op, {3});
  if (!op.has_input(2) || op.input(0).rank() != 3)
    throw unsupported("packed inputs are not supported");
  Tensors heads{op.input(0), op.input(1), op.input(2)};
  // Keys and values in heads are the cache of a cross attention, which has had its bias.
  const bool are_cached = heads[1].rank() == 4;
  Extent first_bias = 0;
  for (size_t i = 0; i < (are_cached ? 1 : heads.size()); ++i) {
    const Extent width = heads[i].extent(-1);
    const Tensor bias = op.has_input(3) ? slice(op.input(3), 0, first_bias, width) : Tensor();
    first_bias = first_bias + width;
    heads[i] = split_heads(plus_optional(heads[i], bias), op.get_int("num_heads"));
    if (i > 0 && op.has_input(5 + i)) heads[i] = join({op.input(5 + i), heads[i]}, 2);
  }
  const Extent past = op.has_input(6) ? op.input(6).extent(2) : 0;
  return {attend_with_padding(op, heads, op.optional_input(4), op.optional_input(5), past),
          heads[1], heads[2]};
}

}  // namespace

Objects embed_tokens(Op& op, Tensor positions,
                     const std::function<Tensor(Tensor, size_t)>& as_real) {
  const Tensor tokens = op.input(0);
  require_rank(tokens, 2, "the tensor of tokens");
  const Tensor places =
      positions ? gather(op.input(3), positions, 0) : slice(op.input(3), 0, 0, tokens.extent(1));
  Tensor sum = as_real(gather(op.input(2), tokens, 0), 2) + as_real(places, 3);
  if (op.has_input(1)) sum = sum + as_real(gather(op.input(4), op.input(1), 0), 4);
  const Tensor lengths =
      op.has_input(7) ? squeeze(reduce("sum", cast(equal(op.input(7), 1), DType::i32), {1}), 1)
                      : op.builder().full(DType::i32, {tokens.extent(0)}, 0);
  return {normalize_last_axis(op, "layer_norm",
                              {sum, as_real(op.input(5), 5), as_real(op.input(6), 6)}),
          lengths, sum};
}

Objects attend_packed(Op& op, Tensor packed, Tensor padding, Tensor past, Tensor bias) {
  for (const std::string_view flag : {"do_rotary", "past_present_share_buffer"}) {
    if (op.get_flag(flag)) throw unsupported(flag, " is not supported");
  }
  const Shape sizes = op.has("qkv_hidden_sizes") ? to_shape(op.get_ints("qkv_hidden_sizes"))
                                                 : Shape(3, packed.extent(-1) / 3);
  require(sizes.size() == 3, "qkv_hidden_sizes needs 3 entries");
  Tensors heads = split(packed, -1, sizes);
  for (Tensor& part : heads) part = split_heads(part, op.get_int("num_heads"));
  for (int64_t i = 1; i < 3 && past; ++i) heads[i] = join({slice_at(past, 0, i - 1), heads[i]}, 2);
  return {attend_with_padding(op, heads, padding, bias, past ? past.extent(3) : 0),
          op.has_output(1) ? stack({heads[1], heads[2]}, 0) : Tensor()};
}

Operators microsoft_operators() {
  return {
      {"com.microsoft.Attention", 1, lower_packed_attention, "Without rotation"},
      {"com.microsoft.BiasGelu", 1, [](Op& op) { return biased_gelu(op, "none"); }},
      {"com.microsoft.EmbedLayerNormalization", 1, lower_embed_layer_normalization},
      {"com.microsoft.ExpandDims", 1,
       [](Op& op) { return unsqueeze(op.input(0), op.known_ints(1).at(0)); }},
      {"com.microsoft.FastGelu", 1, [](Op& op) { return biased_gelu(op, "tanh"); }},
      {"com.microsoft.FusedConv", 1, lower_fused_conv},
      {"com.microsoft.FusedGemm", 1, lower_fused_gemm},
      {"com.microsoft.FusedMatMul", 1, lower_fused_mat_mul},
      {"com.microsoft.Gelu", 1, [](Op& op) { return unary("gelu", op.input(0)); }},
      {"com.microsoft.MultiHeadAttention", 1, lower_multi_head_attention,
       "Separate queries, keys and values"},
      {"com.microsoft.QuickGelu", 1, widened(lower_quick_gelu)},
      {"com.microsoft.SkipLayerNormalization", 1, lower_skip_layer_normalization,
       "Without the statistics for training"},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 1,
       lower_skip_simplified_layer_normalization, "Without the statistics for training"},
      {"com.microsoft.TransposeMatMul", 1, lower_fused_mat_mul},
  };
}

}  // namespace graft::onnx
