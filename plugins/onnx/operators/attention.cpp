#include "operators/attention.hpp"

#include <cmath>

#include "control.hpp"
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

Tensor read_heads(Op& op, size_t index, std::string_view count_name) {
  const Tensor x = op.input(index);
  if (op.input(0).rank() == 3) return split_heads(x, op.get_int(count_name));
  require_rank(x, 4, "an input");
  return op.has(count_name) ? with_shape(x, with_extent(x.shape(), 1, op.get_int(count_name)),
                                         concat("an input with that ", count_name))
                            : x;
}

// The standard's attentions take a scale of 0 at its word.
Scale stated_scale(Op& op, Tensor queries) {
  return op.has("scale") ? Scale{op.get_float("scale")} : Scale::read(op, queries);
}

// The input `attn_mask` as what is added to the scores; false if it is left out.
Tensor read_attention_mask(Op& op, Tensor keys) {
  const Tensor given = op.optional_input(3);
  if (!given) return {};
  const DType dtype = keys.dtype();
  const Tensor mask =
      given.dtype() == DType::boolean ? hide({}, given, -INFINITY, dtype) : cast(given, dtype);
  // Opset 24 hides the keys that a short mask does not reach. Before, a mask only broadcast.
  if (mask.rank() == 0 || (op.opset() < 24 && mask.extent(-1) == 1)) return mask;
  const Integer missing = Integer::max(Integer(keys.extent(2)) - Integer(mask.extent(-1)), 0);
  // An open mask that is spelled otherwise is as long as the keys, unless a cache is padded.
  const bool may_be_short = missing.is_number() || op.has_input(6);
  return may_be_short ? pad_axis(mask, -1, 0, missing.extent(), -INFINITY) : mask;
}

// Adds to the mask what `is_causal`, the window and `nonpad_kv_seqlen` hide.
Tensor hide_by_position(Op& op, Tensor mask, Tensor queries, Tensor keys, Extent past) {
  Builder& builder = op.builder();
  const Tensor filled = op.has_input(6) ? along(op.input(6), 0, 4) : Tensor();
  // In a padded cache, the queries are the last of the keys that are filled in.
  const Tensor earlier = filled && !op.has_input(4) ? filled - builder.number(queries.extent(2))
                                                    : builder.number(past);
  const Tensor key = builder.iota(keys.extent(2));
  const Tensor ahead = key - (positions(queries, 2) + earlier);
  const auto window = [&](std::string_view name) {
    const int64_t size = op.get_int(name, -1);
    require(size >= -1, name, " is ", size);
    return size;
  };
  const int64_t left = window("left_window_size");
  const int64_t stated_right = window("right_window_size");
  const int64_t right = op.get_flag("is_causal") ? 0 : stated_right;

  Tensor is_visible = filled ? key < filled : Tensor();
  const auto also = [&](Tensor holds) { is_visible = is_visible ? is_visible & holds : holds; };
  if (left >= 0) also(ahead >= builder.integers({}, {-left}));
  if (right >= 0) also(ahead <= builder.integers({}, {right}));
  return is_visible ? hide(mask, is_visible, -INFINITY, queries.dtype()) : mask;
}

// Softmax gives NaN for a query that sees no key, where the standard wants zeros.
Tensor zero_blind_rows(Tensor rows, Tensor mask) {
  const Tensor best = mask.rank() == 0 ? mask : reduce("max", mask, {-1});
  return select(equal(best, -INFINITY), 0, rows);
}

Objects lower_attention(Op& op) {
  const Tensor queries = read_heads(op, 0, "q_num_heads");
  Tensor keys = read_heads(op, 1, "kv_num_heads");
  Tensor values = read_heads(op, 2, "kv_num_heads");
  const Extent past = op.has_input(4) ? op.input(4).extent(2) : 0;
  if (op.has_input(4) || op.has_input(5)) {
    keys = join({op.input(4), keys}, 2);
    values = join({op.input(5), values}, 2);
  }
  const DType dtype = queries.dtype();
  const Tensor shared_keys = share_heads(keys, queries);
  const Tensor shared_values = cast(share_heads(values, queries), dtype);
  const Tensor mask = hide_by_position(op, read_attention_mask(op, keys), queries, keys, past);
  // With `is_causal` or a right window alone, each query sees the first key.
  const bool may_be_blind =
      op.has_input(3) || op.has_input(6) || op.get_int("left_window_size", -1) >= 0;
  const auto guarded = [&](Tensor rows) {
    return may_be_blind ? zero_blind_rows(rows, mask) : rows;
  };
  const Scale scale = stated_scale(op, queries);
  const double cap = op.get_float("softcap", 0);
  const int64_t shown_stage = op.get_int("qk_matmul_output_mode", 0);
  if (shown_stage < 0 || shown_stage > 3)
    throw unsupported("qk_matmul_output_mode = ", shown_stage, " is not supported");
  // Softmax is always taken in f32 or better, which meets any request but double.
  const bool wants_double = op.get_dtype("softmax_precision", DType::f32) == DType::f64;
  const auto laid_out = [&](Tensor y) { return op.input(0).rank() == 3 ? merge_heads(y) : y; };
  if (cap <= 0 && !wants_double && !op.has_output(3)) {
    return {laid_out(guarded(attend(queries, shared_keys, shared_values, mask, scale))), keys,
            values};
  }

  std::array<Tensor, 4> stages;
  stages[0] = scale.times(matmul(widen(queries), transpose_matrices(widen(shared_keys))));
  stages[1] = cap > 0 ? cap * tanh(stages[0] / cap) : stages[0];
  stages[2] = mask ? stages[1] + widen(mask) : stages[1];
  stages[3] = guarded(
      cast(softmax(wants_double ? cast(stages[2], DType::f64) : stages[2], -1), stages[2].dtype()));
  const Tensor y = cast(matmul(stages[3], widen(shared_values)), dtype);
  return {laid_out(y), keys, values, cast(stages[shown_stage], dtype)};
}

Tensor lower_flex_attention(Op& op) {
  const Tensor queries = op.input(0);
  const DType precision = op.get_dtype("softmax_precision", widen(queries).dtype());
  const auto operand = [&](size_t index) {
    return cast(share_heads(op.input(index), queries), precision);
  };
  const auto modified = [&](std::string_view name, Tensor x) {
    if (!op.has(name)) return x;
    const Objects results = op.run(op.get_graph(name), {x});
    require(results.size() == 1, name, " needs one output");
    return results[0].as_tensor();
  };
  const Tensor scores =
      modified("score_mod",
               stated_scale(op, queries).times(matmul(operand(0), transpose_matrices(operand(1)))));
  const Tensor shares = modified("prob_mod", zero_blind_rows(softmax(scores, -1), scores));
  return cast(matmul(shares, operand(2)), queries.dtype());
}

// The recurrence itself, one token at a time, on a state of [batch, head, key depth, value depth].
Objects lower_linear_attention(Op& op) {
  op.ignore({"chunk_size"});  // A hint for implementations that work in chunks.
  const auto heads_of = [&](size_t index, Extent heads) {
    return split_heads(cast(op.input(index), DType::f32), heads);
  };
  const Extent key_heads = op.get_int("kv_num_heads");
  const Extent value_heads = op.get_int("v_num_heads", 0);
  const Extent heads = value_heads == 0 ? key_heads : value_heads;
  const Tensor values = heads_of(2, heads);
  const Tensor keys = share_heads(heads_of(1, key_heads), values);
  Tensor queries = heads_of(0, op.get_int("q_num_heads"));
  if (value_heads != 0) {
    require(queries.extent(1) == key_heads, "with v_num_heads, q_num_heads has to be kv_num_heads");
    queries = share_heads(queries, values);
  }
  const std::string_view rule =
      op.get_choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const Tensor decay = rule.starts_with("gated") ? exp(heads_of(4, heads)) : Tensor();
  const Tensor rate = rule.ends_with("delta") ? heads_of(5, op.input(5).extent(-1)) : Tensor();
  require(op.has_input(4) == static_cast<bool>(decay), "the rule '", rule, "' takes no decay");

  const Shape state_shape{keys.extent(0), heads, keys.extent(3), values.extent(3)};
  const Tensor past = op.optional_input(3);
  const Tensor first = past ? with_shape(cast(past, DType::f32), state_shape, "the past state")
                            : op.builder().full(DType::f32, state_shape, 0);

  const Step last =
      repeat(op, keys.extent(2), {first}, [&](Tensor number, Tensor, const Objects& states) {
        const auto row = [&](Tensor x) { return unsqueeze(row_at(move_axis(x, 2, 0), number), 2); };
        Tensor state = states[0].tensor;
        if (decay) state = state * transpose_matrices(row(decay));
        const Tensor update =
            rate ? row(rate) * (row(values) - matmul(row(keys), state)) : row(values);
        state = state + transpose_matrices(row(keys)) * update;
        Step step{{state}, {squeeze(matmul(row(queries), share_heads(state, queries)), 2)}};
        if (op.has_output(2)) step.rows.push_back(state);
        return step;
      });
  // Without a step, the rows' extents are unknown.
  const auto collected = [&](size_t index, const Shape& shape) {
    return reshape(last.rows[index], Shape{keys.extent(2)} + shape);
  };
  const Tensor y =
      move_axis(collected(0, {keys.extent(0), queries.extent(1), values.extent(3)}), 0, 2);
  const DType dtype = op.input(0).dtype();
  const DType state_dtype = past ? past.dtype() : dtype;
  return {
      cast(merge_heads(Scale::read(op, queries).times(y)), dtype),
      cast(last.states[0].tensor, state_dtype),
      op.has_output(2) ? cast(move_axis(collected(1, state_shape), 0, 1), state_dtype) : Tensor()};
}

}  // namespace

Tensor split_heads(Tensor x, Extent heads) {
  require_rank(x, 3, "an input");
  const Extent depth = divide_evenly(x.extent(2), heads, "features into heads");
  return move_axis(reshape(x, {x.extent(0), x.extent(1), heads, depth}), 2, 1);
}

Tensor merge_heads(Tensor x) {
  return reshape(move_axis(x, 1, 2), {x.extent(0), x.extent(2), x.extent(1) * x.extent(3)});
}

Tensor share_heads(Tensor x, Tensor queries) {
  if (x.extent(1) == queries.extent(1)) return x;
  return repeat_each(x, 1,
                     divide_evenly(queries.extent(1), Extent::max(x.extent(1), 1), "query heads"));
}

Scale Scale::read(Op& op, Tensor queries) {
  if (const double stated = op.get_float("scale", 0); stated != 0) return {stated};
  const Extent depth = Extent::max(queries.extent(3), 1);
  if (depth.is_number()) return {1 / std::sqrt(static_cast<double>(depth.number()))};
  return {1, 1 / sqrt(cast(op.builder().number(depth), widen(queries).dtype()))};
}

Tensor Scale::times(Tensor x) const { return open ? x * cast(open, x.dtype()) : x * number; }

Tensor hide(Tensor mask, Tensor is_visible, double hidden, DType dtype) {
  const Tensor addition = select(is_visible, is_visible.builder().scalar(dtype, 0), hidden);
  return mask ? mask + addition : addition;
}

Tensor attend(Tensor queries, Tensor keys, Tensor values, Tensor mask, const Scale& scale) {
  keys = with_shape(keys, with_extent(keys.shape(), -1, queries.extent(-1)), "the tensor of keys");
  return queries.builder().add("attention",
                               {scale.open ? scale.times(queries) : queries, keys, values, mask},
                               {{"scale", scale.number}});
}

Operators attention_operators() {
  return {
      {"Attention", 23, lower_attention},
      {"LinearAttention", 27, lower_linear_attention},
      {"ai.onnx.preview.FlexAttention", 1, lower_flex_attention},
  };
}

}  // namespace graft::onnx
