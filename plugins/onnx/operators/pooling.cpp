#include "operators/pooling.hpp"

#include <cmath>

#include "operators/operators.hpp"
#include "operators/window.hpp"

namespace graft::onnx {
namespace {

struct Pooling {
  Window window;               // With the padding that ceil_mode adds.
  Integers stated_pads_after;  // Without it.
};

Integer pad_for_ceil_mode(const Window& window, size_t axis) {
  const int64_t stride = window.strides[axis];
  const Integer span = window.span(axis);
  const Integer after = window.pads_after[axis];
  // This much serves every extent.
  if (!window.extents[axis].is_number() && after.number() < span.number())
    return Integer::min(after + stride, span) - 1;
  const Integer end = window.pads_before[axis] + window.input(axis);
  Integer last_start = Integer::ceil_div(end + after - span, stride) * stride;
  // No window starts in the padding at the end.
  last_start = last_start - ((1 - Integer::less(last_start, end)) * stride);
  require(last_start.bounds().max >= 0, "a window that spans ", span, " cells does not fit");
  const Integer needed = Integer::max(last_start + span - end, 0);
  const Bounds spare = (after - needed).bounds();
  return spare.min >= 0 && spare.max < stride ? after : needed;
}

Pooling read_pooling(Op& op, Tensor x) {
  const Dims size = op.get_ints("kernel_shape");
  require(std::ranges::all_of(size, [](int64_t cells) { return cells > 0; }),
          "the kernel's shape is ", size, ", and needs entries of at least 1");
  Window window = Window::read(op, spatial_shape(x), to_shape(size));
  const std::string_view auto_pad = read_auto_pad(op);
  window.pad_as_asked(auto_pad);
  const Integers stated_pads_after = window.pads_after;
  // With auto_pad, the standard's two formulas for the output's shape come to the same.
  if (op.get_flag("ceil_mode") && auto_pad == "NOTSET") {
    for (size_t axis = 0; axis < window.rank(); ++axis)
      window.pads_after[axis] = pad_for_ceil_mode(window, axis);
  }
  return {window, stated_pads_after};
}

// `kind` is max or sum, unless the window and its pads suit the op.
Tensor pool(std::string_view kind, Tensor x, Window window) {
  const double neutral = kind == "max" ? -INFINITY : 0;
  if (!window.suits_ops()) {
    return reshape(reduce(kind, window.unfold(x, neutral), {2}),
                   subshape(x.shape(), 0, 2) + window.output(x.builder()));
  }
  if (!window.has_fixed_pads()) x = window.take_pads(x, neutral);
  return unary("pool", x, window.attributes({{"kind", kind}, {"window", to_dims(window.size)}}));
}

// How many cells of each window lie in the input, or in that and its stated padding.
Tensor cell_counts(Builder& builder, const Pooling& pooling, bool counts_pads, DType dtype) {
  const Window& window = pooling.window;
  const int64_t rank = std::ssize(window.size);
  Tensor counts = builder.scalar(dtype, 1);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Integer stated = pooling.stated_pads_after[axis];
    if (counts_pads && (window.pads_after[axis] - stated).bounds().max <= 0) {
      counts = counts * static_cast<double>(window.size[axis].number());
      continue;
    }
    const Tensor start = builder.iota(window.output(builder)[axis]) * window.strides[axis] -
                         builder.number(window.pads_before[axis]);
    const auto cells_before = [&](const Integer& edge) {
      const int64_t dilation = window.dilations[axis];
      return clamp((builder.number(edge) - start + (dilation - 1)) / dilation, 0,
                   window.size[axis].number());
    };
    const Tensor inside = counts_pads ? cells_before(window.input(axis) + stated)
                                      : cells_before(window.input(axis)) - cells_before(0);
    counts = counts * along(cast(inside, dtype), axis, rank);
  }
  return counts;
}

// The flat index in `x` of the first cell of each window that holds its maximum.
Tensor cells_of_maxima(Tensor x, Tensor maxima, const Window& window) {
  Builder& builder = x.builder();
  Tensor cells;
  Tensor is_inside;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const Tensor coordinate = window.coordinates(builder, axis);
    const Tensor extent = builder.number(window.extents[axis]);
    const Tensor clamped = clamp(coordinate, 0, extent - 1);
    cells = cells ? cells * extent + clamped : clamped;
    is_inside = is_inside ? is_inside & equal(coordinate, clamped) : equal(coordinate, clamped);
  }
  const int64_t rank = std::ssize(window.size);
  cells = as_matrix(cells, rank);
  const Tensor planes = as_matrix(x, 2);
  const Tensor seen = gather(planes, cells, 1);
  const Tensor is_maximum =
      equal(seen, reshape(maxima, with_extent(seen.shape(), 1, 1))) | is_nan(seen);
  const Tensor plane_size = builder.number(planes.extent(1));
  const Tensor candidates = select(is_maximum & as_matrix(is_inside, rank), cells, plane_size - 1);
  const Tensor first = reduce("min", candidates, {1});
  return reshape(first + positions(first, 0) * plane_size, maxima.shape());
}

// What each flat index of `x` becomes when its spatial axes count in column-major order.
Tensor column_major_indices(Tensor x) {
  Shape reversed = x.shape();
  Dims permutation = axis_range(0, x.rank());
  std::reverse(reversed.begin() + 2, reversed.end());
  std::reverse(permutation.begin() + 2, permutation.end());
  return flatten(transpose(reshape(x.builder().iota(product(reversed)), reversed), permutation));
}

Objects lower_max_pool(Op& op) {
  const Tensor x = op.input(0);
  const Window window = read_pooling(op, x).window;
  const bool is_column_major = op.get_flag("storage_order");
  const Tensor maxima = pool("max", x, window);
  if (!op.has_output(1)) return {maxima};
  const Tensor cells = cells_of_maxima(x, maxima, window);
  return {maxima, is_column_major ? gather(column_major_indices(x), cells, 0) : cells};
}

Tensor lower_max_unpool(Op& op) {
  const Tensor x = op.input(0);
  const Tensor indices = conform(op.input(1), x.shape());
  const Window window = Window::read(op, spatial_shape(x), to_shape(op.get_ints("kernel_shape")));
  Shape shape = op.has_input(2) ? op.sizes(2) : subshape(x.shape(), 0, 2);
  for (size_t axis = 0; axis < window.rank() && !op.has_input(2); ++axis) {
    const Integer margin = window.span(axis) - window.pads_before[axis] - window.pads_after[axis];
    shape.push_back(
        (((Integer(window.extents[axis]) - 1) * window.strides[axis]) + margin).extent());
  }
  require(std::ssize(shape) == x.rank(), "output_shape ", shape, " does not fit ", x.shape());
  const Tensor zeros = op.builder().full(x.dtype(), {product(shape)}, 0);
  return reshape(scatter(zeros, flatten(indices), flatten(x), "replace"), shape);
}

double read_norm_order(Op& op) {
  const int64_t order = op.get_int("p", 2);
  require(order > 0, "p is ", order);
  return static_cast<double>(order);
}

Tensor lower_lp_pool(Op& op) {
  const Tensor x = op.input(0);
  const double p = read_norm_order(op);
  return pow(pool("sum", pow(abs(x), p), read_pooling(op, x).window), 1 / p);
}

Tensor pool_globally(std::string_view kind, Tensor x) {
  return reduce(kind, x, axis_range(2, x.rank()));
}

Tensor lower_global_lp_pool(Op& op) {
  const double p = read_norm_order(op);
  return pow(pool_globally("sum", pow(abs(op.input(0)), p)), 1 / p);
}

}  // namespace

Tensor average_pool(Op& op, Tensor x) {
  const Pooling pooling = read_pooling(op, x);
  const Window& window = pooling.window;
  const auto is_none = [](const Integer& amount) { return amount.is(0); };
  const bool is_padded = !std::ranges::all_of(window.pads_before, is_none) ||
                         !std::ranges::all_of(pooling.stated_pads_after, is_none);
  const bool counts_pads = op.get_flag("count_include_pad") && is_padded;
  if (!counts_pads && window.suits_ops() && window.has_fixed_pads())
    return pool("average", x, window);
  const Tensor sums = pool("sum", widen(x), window);
  const Tensor counts = cell_counts(op.builder(), pooling, counts_pads, sums.dtype());
  // Both spell the same extents, perhaps differently.
  Shape shape = counts.shape();
  for (int64_t axis = -counts.rank(); axis < 0; ++axis) {
    if (counts.extent(axis) != 1) shape.end()[axis] = sums.extent(axis);
  }
  return cast(sums / conform(counts, shape), x.dtype());
}

Tensor max_pool(Op& op, Tensor x) { return pool("max", x, read_pooling(op, x).window); }

Operators pooling_operators() {
  return {
      {"AveragePool", 1, [](Op& op) { return average_pool(op, op.input(0)); }},
      {"GlobalAveragePool", 1, [](Op& op) { return pool_globally("mean", op.input(0)); }},
      {"GlobalLpPool", 2, widened(lower_global_lp_pool)},
      {"GlobalMaxPool", 1, [](Op& op) { return pool_globally("max", op.input(0)); }},
      {"LpPool", 2, widened(lower_lp_pool)},
      {"MaxPool", 1, lower_max_pool},
      {"MaxUnpool", 9, lower_max_unpool},
  };
}

}  // namespace graft::onnx
