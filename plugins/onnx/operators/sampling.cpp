// Reading images at positions that are known only at run time.
#include "operators/cubic.hpp"
#include "operators/operators.hpp"
#include "operators/window.hpp"

namespace graft::onnx {
namespace {

// One of the cells around a position on one axis, as a float, and its share.
struct Tap {
  Tensor cell;
  Tensor weight;
};

using Taps = std::vector<Tap>;

Taps linear_taps(Tensor position) {
  const Tensor low = floor(position);
  const Tensor fraction = position - low;
  return {{low, 1 - fraction}, {low + 1, fraction}};
}

Taps cubic_taps(Tensor position) {
  constexpr double kCoefficient = -0.75;
  const Tensor low = floor(position);
  const Tensor fraction = position - low;
  return {{low - 1, cubic_far(fraction + 1, kCoefficient)},
          {low, cubic_near(fraction, kCoefficient)},
          {low + 1, cubic_near(1 - fraction, kCoefficient)},
          {low + 2, cubic_far(2 - fraction, kCoefficient)}};
}

// The weighted value of each combination of taps, with the channels last. `image` picks from the
// batch of `x`, and broadcasts against the taps. A cell outside `x` counts as zero.
Tensors weighted_cells(Op& op, Tensor x, Tensor image, const std::vector<Taps>& taps) {
  struct Corner {
    Tensor row, weight, is_inside;
  };
  std::vector<Corner> corners{{image}};
  for (int64_t axis = 0; axis < std::ssize(taps); ++axis) {
    op.unroll(std::ssize(corners) * std::ssize(taps[axis]), 8);
    const int64_t extent = x.dim(axis + 2);
    std::vector<Corner> finer;
    for (const Tap& tap : taps[axis]) {
      const Tensor cell = clamp(cast(tap.cell, DType::i64), 0, extent - 1);
      const Tensor is_inside = (tap.cell >= 0) & (tap.cell <= extent - 1);
      for (const Corner& corner : corners) {
        finer.push_back({corner.row * extent + cell,
                         axis == 0 ? tap.weight : corner.weight * tap.weight,
                         axis == 0 ? is_inside : corner.is_inside & is_inside});
      }
    }
    corners = std::move(finer);
  }
  const Tensor rows = as_matrix(move_axis(x, 1, -1), -1);
  Tensors values;
  for (const Corner& corner : corners) {
    values.push_back(select(unsqueeze(corner.is_inside, -1), gather(rows, corner.row, 0), 0) *
                     unsqueeze(corner.weight, -1));
  }
  return values;
}

Tensor combine(std::string_view op, const Tensors& values) {
  Tensor result = values[0];
  for (size_t i = 1; i < values.size(); ++i) result = binary(op, result, values[i]);
  return result;
}

// Mirrors at the centres of the outer cells if the corners are aligned, otherwise at their edges.
Tensor reflect(Tensor position, int64_t extent, bool aligns_corners) {
  const double edge = aligns_corners ? 0 : 0.5;
  const double period = 2 * (static_cast<double>(extent - 1) + 2 * edge);
  if (period == 0) return clamp(position, 0, 0);
  const Tensor phase = binary("rem", abs(position + edge), period);
  return minimum(phase, period - phase) - edge;
}

Tensor lower_grid_sample(Op& op) {
  const Tensor x = op.input(0);
  const Tensor grid = cast(widen(op.input(1)), x.dtype() == DType::f64 ? DType::f64 : DType::f32);
  const Dims extents = spatial_dims(x);
  require(grid.rank() == x.rank() && grid.extent(0) == x.extent(0) &&
              grid.extent(-1) == std::ssize(extents),
          "a grid of shape ", grid.shape(), " does not fit ", x.shape());
  const std::string_view mode =
      op.get_choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = op.get_choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligns_corners = op.get_flag("align_corners");

  std::vector<Taps> taps;
  for (int64_t axis = 0; axis < std::ssize(extents); ++axis) {
    const int64_t extent = extents[axis];
    const auto keep_inside = [&](Tensor position) {
      if (padding == "reflection") position = reflect(position, extent, aligns_corners);
      return padding == "zeros" ? position : clamp(position, 0, extent - 1);
    };
    // The grid lists the last axis first.
    const Tensor shifted = slice_at(grid, -1, std::ssize(extents) - 1 - axis) + 1;
    const Tensor position =
        aligns_corners ? shifted / 2 * (extent - 1) : (shifted * extent - 1) / 2;
    if (mode == "nearest") {
      taps.push_back({{round(keep_inside(position)), op.builder().scalar(grid.dtype(), 1)}});
    } else if (mode.ends_with("linear")) {
      taps.push_back(linear_taps(keep_inside(position)));
    } else {
      taps.push_back(cubic_taps(position));
      for (Tap& tap : taps.back()) tap.cell = keep_inside(tap.cell);
    }
  }
  const Tensor image = positions(taps[0][0].cell, 0);
  const Tensor y = combine("add", weighted_cells(op, cast(x, grid.dtype()), image, taps));
  return cast(move_axis(y, -1, 1), x.dtype());
}

Tensor lower_affine_grid(Op& op) {
  const Tensor theta = op.input(0);
  const Shape size = to_shape(op.known_ints(1));
  require(size.size() == 4 || size.size() == 5, "the size ", size, " needs 4 or 5 entries");
  const Shape cells = subshape(size, 2);
  const int64_t rank = std::ssize(cells);
  require_shape(theta, {size[0], rank, rank + 1}, "theta");
  const bool aligns_corners = op.get_flag("align_corners");

  Tensors coordinates;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const int64_t extent = cells[axis].number();
    const Tensor cell = cast(op.builder().iota(extent), theta.dtype());
    const Tensor centre =
        aligns_corners ? 2 * cell / std::max<int64_t>(extent - 1, 1) : (2 * cell + 1) / extent;
    coordinates.push_back(flatten(broadcast(along(centre - 1, axis, rank), cells)));
  }
  coordinates.push_back(op.builder().full(theta.dtype(), {product(cells)}, 1));
  return reshape(matmul(stack(coordinates, 1), transpose_matrices(theta)),
                 Shape{size[0]} + cells + Shape{rank});
}

Tensor lower_roi_align(Op& op) {
  const Tensor x = op.input(0);
  require_rank(x, 4, "the input");
  const Extent count = op.input(2).extent(0);
  require_shape(op.input(1), {count, 4}, "the list of regions");
  const int64_t samples = op.get_int("sampling_ratio", 0);
  if (samples <= 0)
    throw unsupported("without a sampling_ratio, the number of samples depends on the data");
  const bool is_half_pixel =
      op.opset() >= 16 && op.get_choice("coordinate_transformation_mode",
                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Tensor boxes = op.input(1) * op.get_float("spatial_scale", 1) - (is_half_pixel ? 0.5 : 0);
  const Shape bins{op.get_int("output_height", 1), op.get_int("output_width", 1)};

  // Positions are laid out as [region, row, column].
  std::vector<Taps> taps;
  for (int64_t axis = 0; axis < 2; ++axis) {
    const Tensor start = along(slice_at(boxes, 1, 1 - axis), 0, 3);
    Tensor length = along(slice_at(boxes, 1, 3 - axis), 0, 3) - start;
    if (!is_half_pixel) length = maximum(length, 1);
    const Extent total = bins[axis] * samples;
    const Tensor sample = along(cast(op.builder().iota(total), x.dtype()), axis + 1, 3);
    const Tensor position = start + (sample + 0.5) * (length / total.number());
    const int64_t extent = x.dim(axis + 2);
    // Samples less than a cell outside move to the edge; the others stay where they read zeros.
    const Tensor is_near = (position >= -1) & (position <= extent);
    taps.push_back(linear_taps(select(is_near, clamp(position, 0, extent - 1), -2)));
  }
  const bool averages = op.get_choice("mode", {"avg", "max"}) == "avg";
  const Tensor image = along(wrap_index(op.input(2), x.extent(0)), 0, 3);
  const Tensor values = combine(averages ? "add" : "max", weighted_cells(op, x, image, taps));
  const Tensor binned = reshape(values, {count, bins[0], samples, bins[1], samples, x.extent(1)});
  const Tensor pooled = reduce(averages ? "mean" : "max", binned, {2, 4});
  return move_axis(reshape(pooled, {count, bins[0], bins[1], x.extent(1)}), -1, 1);
}

// Samples each window at its moved cells, and multiplies those columns with the weights.
Tensor lower_deform_conv(Op& op) {
  const Tensor x = op.input(0);
  const Tensor weights = op.input(1);
  const Window window = read_convolution_window(op, x, weights);
  const int64_t rank = std::ssize(window.size);
  const Shape size = to_shape(window.size);
  const Shape output = to_shape(window.output());
  const Extent batch = x.extent(0);
  const Extent offset_groups = op.get_int("offset_group", 1);
  const Extent images = batch * offset_groups;
  const Extent cells = product(size);
  const Extent places = product(output);
  require_shape(op.input(2), Shape{batch, offset_groups * cells * rank} + output, "the offset");

  const Tensor offsets = reshape(op.input(2), {images, cells, rank, places});
  std::vector<Taps> taps;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Tensor regular = broadcast(window.coordinates(op.builder(), axis), size + output);
    taps.push_back(
        linear_taps(slice_at(offsets, 2, axis) + cast(as_matrix(regular, rank), x.dtype())));
  }
  const Extent shared_channels = divide_evenly(x.extent(1), offset_groups, "channels");
  const Tensor planes = reshape(x, Shape{images, shared_channels} + subshape(x.shape(), 2));
  Tensor columns = combine("add", weighted_cells(op, planes, positions(taps[0][0].cell, 0), taps));
  if (op.has_input(4)) columns = columns * reshape(op.input(4), {images, cells, places, 1});

  const Extent groups = op.get_int("group", 1);
  const Extent depth = divide_evenly(x.extent(1), groups, "channels") * cells;
  const Extent filters = divide_evenly(weights.extent(0), groups, "filters");
  const Tensor y =
      reshape(matmul(reshape(weights, {groups, filters, depth}),
                     reshape(move_axis(columns, -1, 1), {batch, groups, depth, places})),
              Shape{batch, weights.extent(0)} + output);
  return op.has_input(3) ? y + along(op.input(3), 1, y.rank()) : y;
}

}  // namespace

Operators sampling_operators() {
  return {
      {"AffineGrid", 20, widened(lower_affine_grid)},
      {"DeformConv", 19, widened(lower_deform_conv)},
      {"GridSample", 16, lower_grid_sample},
      {"RoiAlign", 10, widened(lower_roi_align), "`sampling_ratio` has to be set"},
  };
}

}  // namespace graft::onnx
