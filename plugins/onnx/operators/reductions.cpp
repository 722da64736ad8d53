// Reductions, running sums and selection along an axis.
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

using Formula = Tensor (*)(Tensor x, const Dims& axes);

Tensor sum(Tensor x, const Dims& axes) { return reduce("sum", x, axes); }
Tensor prod(Tensor x, const Dims& axes) { return reduce("prod", x, axes); }
Tensor l1_norm(Tensor x, const Dims& axes) { return sum(abs(x), axes); }
Tensor sum_of_squares(Tensor x, const Dims& axes) { return sum(x * x, axes); }
Tensor l2_norm(Tensor x, const Dims& axes) { return sqrt(sum_of_squares(x, axes)); }
Tensor log_sum(Tensor x, const Dims& axes) { return log(sum(x, axes)); }

Tensor mean(Tensor x, const Dims& axes) {
  if (is_float(x.dtype())) return reduce("mean", x, axes);
  Extent count = 1;
  for (const int64_t axis : axes) count = count * x.extent(axis);
  const Tensor total = sum(is_signed_integer(x.dtype()) ? cast(x, DType::i64) : x, axes);
  return cast(total / cast(x.builder().number(count), total.dtype()), x.dtype());
}

// Subtracting the largest element keeps exp from overflowing, unless that one is infinite.
Tensor log_sum_exp(Tensor x, const Dims& axes) {
  const Tensor largest = reduce("max", x, axes);
  const Tensor shift = select(is_infinite(largest), 0, largest);
  return log_sum(exp(x - shift), axes) + shift;
}

template <bool Largest>
Tensor extreme(Tensor x, const Dims& axes) {
  const Tensor numbers = x.dtype() == DType::boolean ? cast(x, DType::u8) : x;
  return cast(reduce(Largest ? "max" : "min", numbers, axes), x.dtype());
}

template <Formula OfFloats>
Tensor also_of_integers(Tensor x, const Dims& axes) {
  return cast(OfFloats(is_integer(x.dtype()) ? cast(x, DType::f64) : x, axes), x.dtype());
}

Tensor drop_unless_kept(Op& op, Tensor reduced, const Dims& axes) {
  return op.get_flag("keepdims", true) ? reduced
                                       : reshape(reduced, without_axes(reduced.shape(), axes));
}

// For axes that only a run knows. Each is split in two, of which one has extent 1, and the second
// is reduced.
Tensor reduce_by_data(Op& op, Formula formula) {
  Builder& builder = op.builder();
  const Tensor x = op.input(0);
  const Tensor axes = op.input(1);
  const Tensor extents = builder.list(x.shape());
  Tensor is_reduced = axis_flags(axes, x.rank()) > 0;
  if (!op.get_flag("noop_with_empty_axes"))
    is_reduced = is_reduced | equal(builder.number(product(axes.shape())), 0);
  const Shape halves =
      op.sizes_of(stack({select(is_reduced, 1, extents), select(is_reduced, extents, 1)}, 1));
  Dims seconds;
  for (int64_t axis = 0; axis < x.rank(); ++axis) seconds.push_back((2 * axis) + 1);
  const Tensor y = reshape(formula(reshape(x, halves), seconds), without_axes(halves, seconds));
  return op.get_flag("keepdims", true) ? y : squeeze_by_data(op, y, axes);
}

template <Formula Reduce, int64_t AxesAreInputSince = 18>
Tensor lower_reduce(Op& op) {
  const Tensor x = op.input(0);
  const std::optional<Dims> stated = op.ints_moved_to_input("axes", 1, AxesAreInputSince);
  if (!stated) return reduce_by_data(op, Reduce);
  Dims axes = *stated;
  // As in PyTorch and ONNX Runtime, a scalar may be reduced along an axis 0 or -1.
  if (x.rank() == 0 && axes.size() == 1 && (axes[0] == 0 || axes[0] == -1)) axes.clear();
  axes = normalize_axes(axes, x.rank());
  if (!op.get_flag("noop_with_empty_axes") && axes.empty()) axes = axis_range(0, x.rank());
  return drop_unless_kept(op, Reduce(x, axes), axes);
}

template <bool Largest>
Tensor lower_arg_extreme(Op& op) {
  const Tensor x = op.input(0);
  const int64_t axis = normalize_axis(op.get_int("axis", 0), x.rank());
  const Tensor position = op.get_flag("select_last_index")
                              ? op.builder().number(Integer(x.extent(axis)) - 1) -
                                    position_of_extreme(flip(x, axis), axis, Largest)
                              : position_of_extreme(x, axis, Largest);
  return drop_unless_kept(op, position, {axis});
}

Objects lower_top_k(Op& op) {
  const Tensor x = op.input(0);
  op.ignore({"sorted"});  // Without it any order will do.
  const int64_t axis = normalize_axis(op.get_int("axis", -1), x.rank());
  const bool largest = op.get_flag("largest", true);
  const Extent k = op.opset() < 10 ? op.get_int("k")
                                   : op.count_of(op.input(1), "k", x.extent(axis).bounds().max);
  if (!k.is_number()) {
    op.builder().require_at_most(k, x.extent(axis), "K is more than the axis has");
    const Tensor indices =
        slice(unary("sort", x, {{"axis", axis}, {"largest", largest}}), axis, 0, k);
    return {x.rank() == 1 ? gather(x, indices, 0) : gather_elements(x, indices, axis), indices};
  }
  const Tensor values =
      unary("top_k", x, {{"axis", axis}, {"k", k.number()}, {"largest", largest}});
  return {values, Tensor(values.producer().output(1), op.builder())};
}

Tensor accumulate(Op& op, std::string_view kind, double neutral) {
  const std::optional<Dims> stated = op.fixed_ints(1);
  require(!stated || stated->size() == 1, "the axis has to be one number");
  Tensor x = stated ? op.input(0) : around_axis(op, op.input(0), op.input(1));
  const int64_t axis = normalize_axis(stated ? stated->front() : 1, x.rank());
  const bool is_reversed = op.get_flag("reverse");
  if (is_reversed) x = flip(x, axis);
  if (op.get_flag("exclusive"))
    x = slice(pad_axis(x, axis, 1, 0, neutral), axis, 0, x.extent(axis));
  x = unary("scan", x, {{"kind", kind}, {"axis", axis}});
  return reshape(is_reversed ? flip(x, axis) : x, op.input(0).shape());
}

// log(exp(a) + exp(b))
Tensor add_logarithms(Tensor a, Tensor b) {
  const Tensor larger = maximum(a, b);
  return select(is_infinite(larger), larger, larger + unary("log1p", exp(-abs(a - b))));
}

// No one shift suits all prefixes, so each round doubles the cells that every result covers.
Tensor lower_log_cum_sum_exp(Op& op) {
  Tensor x = op.input(0);
  const int64_t axis = normalize_axis(op.get_int("axis", 0), x.rank());
  const Tensor cells = op.builder().iota(x.extent(axis));
  const int64_t longest = std::min(Integer(x.extent(axis)).bounds().max, kLongestAxis);
  for (int64_t covered = 1; covered < longest; covered *= 2) {
    const Tensor earlier = gather(x, maximum(cells - covered, 0), axis);
    x = select(along(cells < covered, axis, x.rank()), x, add_logarithms(earlier, x));
  }
  return x;
}

}  // namespace

Operators reduction_operators() {
  return {
      {"ArgMax", 1, lower_arg_extreme<true>, "NaN ranks above all numbers"},
      {"ArgMin", 1, lower_arg_extreme<false>, "NaN ranks above all numbers"},
      {"CumProd", 26, [](Op& op) { return accumulate(op, "prod", 1); }},
      {"CumSum", 11, [](Op& op) { return accumulate(op, "sum", 0); }},
      {"LogCumSumExp", 29, widened(lower_log_cum_sum_exp)},
      {"ReduceL1", 1, lower_reduce<l1_norm>},
      {"ReduceL2", 1, widened(lower_reduce<also_of_integers<l2_norm>>)},
      {"ReduceLogSum", 1, widened(lower_reduce<also_of_integers<log_sum>>)},
      {"ReduceLogSumExp", 1, widened(lower_reduce<also_of_integers<log_sum_exp>>)},
      {"ReduceMax", 1, lower_reduce<extreme<true>>},
      {"ReduceMean", 1, lower_reduce<mean>},
      {"ReduceMin", 1, lower_reduce<extreme<false>>},
      {"ReduceProd", 1, lower_reduce<prod>},
      {"ReduceSum", 1, lower_reduce<sum, 13>},
      {"ReduceSumSquare", 1, widened(lower_reduce<sum_of_squares>)},
      {"TopK", 1, lower_top_k, "NaN ranks above all numbers"},
  };
}

}  // namespace graft::onnx
