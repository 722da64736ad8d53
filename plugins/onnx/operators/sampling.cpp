#include "operators/sampling.hpp"

#include "operators/cubic.hpp"
#include "operators/operators.hpp"
#include "operators/window.hpp"

namespace graft::onnx {
namespace {

Taps cubic_taps(Tensor position) {
  constexpr double kCoefficient = -0.75;
  const Tensor low = floor(position);
  const Tensor fraction = position - low;
  return {{low - 1, cubic_far(fraction + 1, kCoefficient)},
          {low, cubic_near(fraction, kCoefficient)},
          {low + 1, cubic_near(1 - fraction, kCoefficient)},
          {low + 2, cubic_far(2 - fraction, kCoefficient)}};
}

// Mirrors at the centres of the outer cells if the corners are aligned, otherwise at their edges.
Tensor reflect(Tensor position, Tensor extent, bool aligns_corners) {
  const double edge = aligns_corners ? 0 : 0.5;
  const Tensor period = 2 * (extent - 1 + 2 * edge);
  const Tensor phase = binary("rem", abs(position + edge), maximum(period, 1));
  return minimum(phase, period - phase) - edge;
}

Tensor lower_grid_sample(Op& op) {
  const Tensor x = op.input(0);
  const DType dtype = x.dtype() == DType::f64 ? DType::f64 : DType::f32;
  const Pixels pixels(cast(x, dtype));
  const int64_t rank = std::ssize(pixels.extents);
  require_rank(op.input(1), x.rank(), "the grid");
  const Tensor grid = with_shape(
      cast(op.input(1), dtype),
      with_extent(with_extent(op.input(1).shape(), 0, x.extent(0)), -1, rank), "the grid");
  const std::string_view mode =
      op.get_choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = op.get_choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligns_corners = op.get_flag("align_corners");

  std::vector<Taps> taps;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Tensor extent = cast(op.builder().number(pixels.extents[axis]), dtype);
    const auto keep_inside = [&](Tensor position) {
      if (padding == "reflection") position = reflect(position, extent, aligns_corners);
      return padding == "zeros" ? position : clamp(position, 0, extent - 1);
    };
    // The grid lists the last axis first.
    const Tensor shifted = slice_at(grid, -1, rank - 1 - axis) + 1;
    const Tensor position =
        aligns_corners ? shifted / 2 * (extent - 1) : (shifted * extent - 1) / 2;
    if (mode == "nearest") {
      taps.push_back({{round(keep_inside(position)), op.builder().scalar(dtype, 1)}});
    } else if (mode.ends_with("linear")) {
      taps.push_back(linear_taps(keep_inside(position)));
    } else {
      taps.push_back(cubic_taps(position));
      for (Tap& tap : taps.back()) tap.cell = keep_inside(tap.cell);
    }
  }
  return cast(move_axis(sample(op, pixels, positions(taps[0][0].cell, 0), taps), -1, 1), x.dtype());
}

Tensor lower_affine_grid(Op& op) {
  const Shape size = op.sizes(1);
  require(size.size() == 4 || size.size() == 5, "the size ", size, " needs 4 or 5 entries");
  const Shape cells = subshape(size, 2);
  const int64_t rank = std::ssize(cells);
  const Tensor theta = with_shape(op.input(0), {size[0], rank, rank + 1}, "theta");
  const bool aligns_corners = op.get_flag("align_corners");
  Tensors coordinates;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const Tensor extent = cast(op.builder().number(cells[axis]), theta.dtype());
    const Tensor cell = cast(op.builder().iota(cells[axis]), theta.dtype());
    const Tensor centre =
        aligns_corners ? 2 * cell / maximum(extent - 1, 1) : (2 * cell + 1) / extent;
    coordinates.push_back(flatten(broadcast(along(centre - 1, axis, rank), cells)));
  }
  coordinates.push_back(op.builder().full(theta.dtype(), {product(cells)}, 1));
  return reshape(matmul(stack(coordinates, 1), transpose_matrices(theta)),
                 Shape{size[0]} + cells + Shape{rank});
}

// Samples each window at its moved cells, and multiplies those columns with the weights.
Tensor lower_deform_conv(Op& op) {
  const Tensor x = op.input(0);
  const Tensor weights = op.input(1);
  const Window window = read_convolution_window(op, x, weights);
  const int64_t rank = std::ssize(window.size);
  const Shape output = window.output(op.builder());
  const Extent batch = x.extent(0);
  const Extent offset_groups = op.get_int("offset_group", 1);
  const Extent images = batch * offset_groups;
  const Extent cells = product(window.size);
  const Extent places = product(output);
  const Tensor offsets = reshape(
      with_shape(op.input(2), Shape{batch, offset_groups * cells * rank} + output, "the offset"),
      {images, cells, rank, places});

  std::vector<Taps> taps;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Tensor regular = broadcast(window.coordinates(op.builder(), axis), window.size + output);
    taps.push_back(
        linear_taps(slice_at(offsets, 2, axis) + cast(as_matrix(regular, rank), x.dtype())));
  }
  const Extent shared_channels = divide_evenly(x.extent(1), offset_groups, "channels");
  const Pixels pixels(reshape(x, Shape{images, shared_channels} + subshape(x.shape(), 2)));
  Tensor columns = sample(op, pixels, positions(taps[0][0].cell, 0), taps);
  if (op.has_input(4)) columns = columns * reshape(op.input(4), {images, cells, places, 1});
  return filter_columns(reshape(move_axis(columns, -1, 1), {batch, x.extent(1), cells, places}),
                        weights, op.optional_input(3), op.get_int("group", 1), output);
}

}  // namespace

Taps linear_taps(Tensor position) {
  const Tensor low = floor(position);
  const Tensor fraction = position - low;
  return {{low, 1 - fraction}, {low + 1, fraction}};
}

Pixels::Pixels(Tensor images)
    : rows(as_matrix(move_axis(images, 1, -1), -1)), extents(spatial_shape(images)) {}

Tensor sample(Op& op, const Pixels& pixels, Tensor image, const std::vector<Taps>& taps,
              std::string_view combine) {
  struct Corner {
    Tensor row, weight, is_inside;
  };
  std::vector<Corner> corners{{image}};
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    op.unroll(std::ssize(corners) * std::ssize(taps[axis]), 8);
    const Tensor extent = op.builder().number(pixels.extents[axis]);
    std::vector<Corner> finer;
    for (const Tap& tap : taps[axis]) {
      const Tensor cell = clamp(cast(tap.cell, DType::i64), 0, extent - 1);
      const Tensor is_inside = (tap.cell >= 0) & (tap.cell < cast(extent, tap.cell.dtype()));
      for (const Corner& corner : corners) {
        finer.push_back({corner.row * extent + cell,
                         axis == 0 ? tap.weight : corner.weight * tap.weight,
                         axis == 0 ? is_inside : corner.is_inside & is_inside});
      }
    }
    corners = std::move(finer);
  }
  Tensor result;
  for (const auto& [row, weight, is_inside] : corners) {
    const Tensor value =
        select(unsqueeze(is_inside, -1), gather(pixels.rows, row, 0), 0) * unsqueeze(weight, -1);
    result = result ? binary(combine, result, value) : value;
  }
  return result;
}

Operators sampling_operators() {
  return {
      {"AffineGrid", 20, widened(lower_affine_grid)},
      {"DeformConv", 19, widened(lower_deform_conv)},
      {"GridSample", 16, lower_grid_sample},
      {"com.microsoft.GridSample", 1, lower_grid_sample},
  };
}

}  // namespace graft::onnx
