#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "samples/motifs.hpp"

namespace graft::samples {
namespace {

void require_float_rows(const Value& x) { require(is_float(x.dtype) && x.rank() > 0); }

void require_matrices(const Value& x) {
  require(x.rank() >= 2 && (is_float(x.dtype) || bit_width(x.dtype) >= 32));
}

Value times(Builder& g, const Value& x, double factor) {
  return commuted(g, "mul", x, g.scalar(x.dtype, factor));
}

Value plus(Builder& g, const Value& x, double term) {
  return commuted(g, "add", x, g.scalar(x.dtype, term));
}

Value swap_last_axes(Builder& g, const Value& x) {
  Dims perm(x.rank());
  std::iota(perm.begin(), perm.end(), 0);
  std::swap(perm[x.rank() - 1], perm[x.rank() - 2]);
  return transpose(g, x, perm);
}

Value weight_matrix(Builder& g, DType dtype, int64_t depth, int64_t width) {
  if (g.chance(0.2)) return swap_last_axes(g, g.weights(dtype, {width, depth}, depth));
  if (!is_float(dtype) || g.chance(0.9)) return g.weights(dtype, {depth, width}, depth);
  const double step = 1 / (80 * std::sqrt(static_cast<double>(depth) + 1));
  return g.add("dequantize",
               {g.weights(DType::i8, {depth, width}, depth),
                g.constant(g.tensor(dtype, {width}, step / 2, step)), g.scalar(DType::i8, 3)});
}

Value linear(Builder& g, const Value& x, int64_t width) {
  require_matrices(x);
  const Value w = weight_matrix(g, x.dtype, x.dims.back(), width);
  if (g.chance(0.25)) return g.add("matmul", {x, w});
  const Value bias = g.parameter(g.tensor(x.dtype, {width}));
  if (g.chance(0.5)) return g.add("matmul", {x, w, bias});
  return commuted(g, "add", g.add("matmul", {x, w}), bias);
}

Value scaled_linear(Builder& g, const Value& x) {
  require_matrices(x);
  const auto adjust = [&](const Value& y) {
    if (g.chance(0.6)) return y;
    const Dims dims = g.chance(0.6) ? Dims{y.dims.back()} : narrowed(g, y.dims);
    return commuted(g, g.pick({"mul", "add", "sub"}), y, g.parameter(g.tensor(y.dtype, dims)));
  };
  const Value y = adjust(linear(g, adjust(x), g.chance(0.7) ? channel_count(g) : small_extent(g)));
  return g.chance(0.4) ? activation(g, y) : y;
}

Value batched_matmul(Builder& g, const Value& x) {
  require_matrices(x);
  if (g.chance(0.2) && x.size() < 3000)
    return g.add("matmul", {x, swap_last_axes(g, g.pick({x, g.sibling(x)}))});
  const Dims batch(x.dims.begin(), x.dims.end() - 2);
  Dims dims = narrowed(g, batch);
  if (dims.size() == batch.size() && x.rank() < 5 && g.chance(0.3)) dims.insert(dims.begin(), 2);
  const bool is_left = g.chance(0.6);
  const int64_t depth = x.dims[x.rank() - (is_left ? 1 : 2)];
  const int64_t other = small_extent(g);
  dims.push_back(is_left ? depth : other);
  dims.push_back(is_left ? other : depth);
  const Value w = g.weights(x.dtype, dims, depth);
  return is_left ? g.add("matmul", {x, w}) : g.add("matmul", {w, x});
}

Value square(Builder& g, const Value& x) {
  return g.chance(0.5) ? g.add("mul", {x, x}) : g.add("pow", {x, g.scalar(x.dtype, 2)});
}

Value norm(Builder& g, const Value& x) {
  require_float_rows(x);
  const int64_t axis = g.chance(0.75) ? x.rank() - 1 : g.integer(0, x.rank() - 1);
  const double epsilon = g.pick({1e-5, 1e-5, 0.25});
  const bool centres = g.chance(0.7);
  const Dims dims = g.chance(0.8) ? Dims(x.dims.begin() + axis, x.dims.end()) : narrowed(g, x.dims);
  const Value scale = g.parameter(g.tensor(x.dtype, dims, 0.5, 1.5));
  const auto bias = [&] { return g.parameter(g.tensor(x.dtype, dims)); };
  if (g.chance(0.5)) {
    const std::string attributes = concat("axis = ", axis, ", epsilon = ", epsilon);
    return centres ? g.add("layer_norm", {x, scale, bias()}, attributes)
                   : g.add("rms_norm", {x, scale}, attributes);
  }

  // One axis that is not the last looks like a norm to a careless matcher.
  Dims axes(g.chance(0.5) ? 1 : x.rank() - axis);
  std::iota(axes.begin(), axes.end(), axis);
  const Value centred = centres ? g.add("sub", {x, reduce(g, x, "mean", axes)}) : x;
  const Value deviation =
      g.add("sqrt", {plus(g, reduce(g, square(g, centred), "mean", axes), epsilon)});
  const Value normal =
      g.chance(0.7) ? g.add("div", {centred, deviation})
                    : commuted(g, "mul", centred, g.add("div", {g.scalar(x.dtype, 1), deviation}));
  const Value scaled = commuted(g, "mul", normal, scale);
  return centres && g.chance(0.8) ? commuted(g, "add", scaled, bias()) : scaled;
}

// Now and then a constant is off, and the pattern must not be taken for the real thing.
Value spelled_activation(Builder& g, const Value& x) {
  require(is_float(x.dtype));
  const auto about = [&](double number) { return g.chance(0.06) ? number * 1.1 : number; };
  const auto gate = [&](const Value& curve) {
    const Value shifted = plus(g, curve, about(1));
    return g.chance(0.5) ? times(g, commuted(g, "mul", x, shifted), about(0.5))
                         : commuted(g, "mul", times(g, x, about(0.5)), shifted);
  };
  switch (g.integer(0, 3)) {
    case 0: return commuted(g, "mul", x, g.add("sigmoid", {g.chance(0.9) ? x : g.sibling(x)}));
    case 1:
      return commuted(
          g, "mul", x,
          g.add("hard_sigmoid", {x}, concat("alpha = ", about(1.0 / 6), ", beta = 0.5")));
    case 2:
      return gate(g.add("erf", {g.add("div", {x, g.scalar(x.dtype, about(std::numbers::sqrt2))})}));
    default: {
      const Value cube = g.add("pow", {x, g.scalar(x.dtype, 3)});
      const Value inner = commuted(g, "add", x, times(g, cube, about(0.044715)));
      return gate(g.add("tanh", {times(g, inner, about(std::sqrt(2 / std::numbers::pi)))}));
    }
  }
}

Value softmax_along(Builder& g, const Value& x, int64_t axis) {
  if (g.chance(0.8)) return g.add("softmax", {x}, concat("axis = ", axis));
  const Value powers = g.add("exp", {g.add("sub", {x, reduce(g, x, "max", {axis})})});
  return g.add("div", {powers, reduce(g, powers, "sum", {axis})});
}

Value any_softmax(Builder& g, const Value& x) {
  require_float_rows(x);
  const int64_t axis = g.pick({x.rank() - 1, g.integer(0, x.rank() - 1)});
  return g.chance(0.3) ? g.add("log_softmax", {x}, concat("axis = ", axis))
                       : softmax_along(g, x, axis);
}

// Every query keeps its first key.
Value mask_for(Builder& g, DType dtype, const Dims& scores) {
  if (g.chance(0.5)) return g.parameter(g.tensor(dtype, narrowed(g, scores)));
  const int64_t keys = scores.back();
  Tensor causal = Tensor::zeros(dtype, {scores[scores.size() - 2], keys});
  for (int64_t i = 0; i < causal.size(); ++i) {
    if (i % keys > i / keys) causal.set(i, -HUGE_VAL);
  }
  return g.parameter(causal);
}

Value attend(Builder& g, const Value& q, const Value& k, const Value& v) {
  const double scale = 1 / std::sqrt(static_cast<double>(q.dims.back()) + 1);
  Dims score_dims = q.dims;
  score_dims.back() = k.dims[k.rank() - 2];
  const bool is_masked = g.chance(0.5);
  if (g.chance(0.5)) {
    std::vector<Value> operands = {q, k, v};
    if (is_masked) operands.push_back(mask_for(g, q.dtype, score_dims));
    return g.add("attention", operands, concat("scale = ", scale));
  }

  const bool scales_first = g.chance(0.4);
  Value scores = g.add("matmul", {scales_first ? times(g, q, scale) : q, swap_last_axes(g, k)});
  if (!scales_first)
    scores = g.chance(0.5) ? times(g, scores, scale)
                           : g.add("div", {scores, g.scalar(q.dtype, 1 / scale)});
  if (is_masked) scores = commuted(g, "add", scores, mask_for(g, q.dtype, score_dims));
  return g.add("matmul", {softmax_along(g, scores, scores.rank() - (g.chance(0.92) ? 1 : 2)), v});
}

Value cross_attention(Builder& g, const Value& x) {
  require(is_float(x.dtype) && x.rank() >= 2 && x.size() < 5000);
  Dims dims = x.dims;
  dims[x.rank() - 2] = small_extent(g);
  const Value k = g.input(g.tensor(x.dtype, dims));
  dims.back() = small_extent(g);
  return attend(g, x, k, g.parameter(g.tensor(x.dtype, dims)));
}

Value self_attention(Builder& g, const Value& x) {
  require(is_float(x.dtype) && x.rank() == 3 && x.dims[1] <= 70);
  const int64_t batch = x.dims[0];
  const int64_t length = x.dims[1];
  const int64_t heads = g.integer(1, 4);
  const int64_t depth = g.pick({3, 8, 16, 17, 32});
  const int64_t width = heads * depth;
  const bool is_packed = g.chance(0.4);
  const Value source = is_packed ? linear(g, x, 3 * width) : x;
  const auto project = [&](int64_t part) {
    const Value flat = is_packed ? g.add("slice", {source},
                                         concat("starts = ", Dims{0, 0, part * width},
                                                ", shape = ", Dims{batch, length, width}))
                                 : linear(g, x, width);
    return transpose(g, reshape(g, flat, {batch, length, heads, depth}), {0, 2, 1, 3});
  };
  const std::vector<Value> parts = {project(0), project(1), project(2)};
  const Value mixed = transpose(g, attend(g, parts[0], parts[1], parts[2]), {0, 2, 1, 3});
  return commuted(g, "add", x, linear(g, reshape(g, mixed, {batch, length, width}), x.dims[2]));
}

Value feed_forward(Builder& g, const Value& x) {
  const Value hidden = g.pick({activation, spelled_activation})(g, linear(g, x, channel_count(g)));
  const Value sum = commuted(g, "add", x, linear(g, hidden, x.dims.back()));
  return g.chance(0.5) ? norm(g, sum) : sum;
}

}  // namespace

Motifs sequence_motifs() {
  return {{6, scaled_linear}, {4, batched_matmul},  {5, norm},           {3, spelled_activation},
          {3, any_softmax},   {3, cross_attention}, {4, self_attention}, {3, feed_forward}};
}

}  // namespace graft::samples
