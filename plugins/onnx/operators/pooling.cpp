#include "operators/pooling.hpp"

#include "operators/operators.hpp"
#include "operators/window.hpp"

namespace graft::onnx {
namespace {

struct Pooling {
  Window window;           // With the padding that ceil_mode adds.
  Dims stated_pads_after;  // Without it.
};

Pooling read_pooling(Op& op, Tensor x) {
  Window window = Window::read(op, spatial_shape(x), op.get_ints("kernel_shape"));
  const std::string_view auto_pad = read_auto_pad(op);
  window.pad_as_asked(auto_pad);
  const Dims stated_pads_after = window.pads_after;
  // With auto_pad, the standard's two formulas for the output's shape come to the same.
  if (op.get_flag("ceil_mode") && auto_pad == "NOTSET") {
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      const int64_t stride = window.strides[axis];
      if (!window.extents[axis].is_number() && window.pads_after[axis] < window.span(axis)) {
        window.pads_after[axis] = std::min(window.pads_after[axis] + stride, window.span(axis)) - 1;
        continue;
      }
      const int64_t end = window.pads_before[axis] + window.input(axis);
      int64_t last_start =
          divide_up(end + window.pads_after[axis] - window.span(axis), stride) * stride;
      if (last_start >= end) last_start -= stride;  // No window starts in the padding at the end.
      require(last_start >= 0, "a window that spans ", window.span(axis), " cells does not fit");
      const int64_t needed = std::max<int64_t>(last_start + window.span(axis) - end, 0);
      int64_t& after = window.pads_after[axis];
      if (after < needed || after >= needed + stride) after = needed;
    }
  }
  return {window, stated_pads_after};
}

Tensor pool(std::string_view kind, Tensor x, const Window& window) {
  return unary("pool", x, window.attributes({{"kind", kind}, {"window", window.size}}));
}

// How many cells of each window lie in the input or its stated padding.
Tensor padded_cell_counts(Builder& builder, const Pooling& pooling, DType dtype) {
  const Window& window = pooling.window;
  const int64_t rank = std::ssize(window.size);
  double whole = 1;
  Tensor partial;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (window.pads_after[axis] <= pooling.stated_pads_after[axis]) {
      whole *= static_cast<double>(window.size[axis]);
      continue;
    }
    const int64_t end =
        window.pads_before[axis] + window.input(axis) + pooling.stated_pads_after[axis];
    const Dims output = window.output();
    builder.plan_table(output[axis]);
    std::vector<double> counts(output[axis]);
    for (int64_t place = 0; place < output[axis]; ++place) {
      const int64_t room = end - (place * window.strides[axis]);
      counts[place] = std::min(window.size[axis], divide_up(room, window.dilations[axis]));
    }
    const Tensor table = along(builder.constant(dtype, {output[axis]}, counts), axis, rank);
    partial = partial ? partial * table : table;
  }
  return partial ? partial * whole : builder.scalar(dtype, whole);
}

// The flat index in `x` of the first cell of each window that holds its maximum.
Tensor cells_of_maxima(Tensor x, Tensor maxima, const Window& window) {
  Builder& builder = x.builder();
  Tensor cells;
  Tensor is_inside;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const Tensor coordinate = window.coordinates(builder, axis);
    const Tensor clamped = clamp(coordinate, 0, window.input(axis) - 1);
    cells = cells ? cells * window.input(axis) + clamped : clamped;
    is_inside = is_inside ? is_inside & equal(coordinate, clamped) : equal(coordinate, clamped);
  }
  const int64_t rank = std::ssize(window.size);
  cells = as_matrix(cells, rank);
  const Tensor planes = as_matrix(x, 2);
  const Tensor seen = gather(planes, cells, 1);
  const Tensor is_maximum = equal(seen, unsqueeze(as_matrix(maxima, 2), 1)) | is_nan(seen);
  const int64_t plane_size = planes.dim(1);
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
  const Window window = Window::read(op, spatial_shape(x), op.get_ints("kernel_shape"));
  Shape shape = op.has_input(2) ? op.sizes(2) : subshape(x.shape(), 0, 2);
  for (size_t axis = 0; axis < window.rank() && !op.has_input(2); ++axis) {
    const int64_t margin = window.span(axis) - window.pads_before[axis] - window.pads_after[axis];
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
  const Dims none(pooling.window.rank(), 0);
  const bool is_padded = pooling.window.pads_before != none || pooling.stated_pads_after != none;
  if (!op.get_flag("count_include_pad") || !is_padded) return pool("average", x, pooling.window);
  const Tensor sums = pool("sum", widen(x), pooling.window);
  return cast(sums / padded_cell_counts(op.builder(), pooling, sums.dtype()), x.dtype());
}

Operators pooling_operators() {
  return {
      {"AveragePool", 1, [](Op& op) { return average_pool(op, op.input(0)); },
       "1 to 3 spatial axes"},
      {"GlobalAveragePool", 1, [](Op& op) { return pool_globally("mean", op.input(0)); }},
      {"GlobalLpPool", 2, widened(lower_global_lp_pool)},
      {"GlobalMaxPool", 1, [](Op& op) { return pool_globally("max", op.input(0)); }},
      {"LpPool", 2, widened(lower_lp_pool), "1 to 3 spatial axes"},
      {"MaxPool", 1, lower_max_pool, "1 to 3 spatial axes"},
      {"MaxUnpool", 9, lower_max_unpool},
  };
}

}  // namespace graft::onnx
