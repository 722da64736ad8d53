// Pooling over regions of interest. Where a region's size sets its work, each is a step of a loop.
#include "control.hpp"
#include "operators/operators.hpp"
#include "operators/sampling.hpp"

namespace graft::onnx {
namespace {

// `pool` gives [1, height, width, channels] for the region of that number.
Tensor each_region(Op& op, Extent count, const std::function<Tensor(Tensor number)>& pool) {
  const Step all = repeat(
      op, count, {},
      [&](Tensor number, Tensor, const Objects&) {
        return Step{{}, {squeeze(pool(unsqueeze(number, 0)), 0)}};
      },
      /*unrolls_if_short=*/false);
  return all.rows[0];
}

Tensor lower_roi_align(Op& op) {
  Builder& builder = op.builder();
  const Tensor x = op.input(0);
  require_rank(x, 4, "the input");
  const Pixels pixels(x);
  const Extent count = op.input(2).extent(0);
  const int64_t stated_samples = op.get_int("sampling_ratio", 0);
  const bool is_half_pixel =
      op.opset() >= 16 && op.get_choice("coordinate_transformation_mode",
                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const bool averages = op.get_choice("mode", {"avg", "max"}) == "avg";
  const Shape bins{op.get_int("output_height", 1), op.get_int("output_width", 1)};

  // Positions are laid out as [region, row, column, sample's row, sample's column].
  const auto pool = [&](Tensor boxes, Tensor images) {
    std::vector<Taps> taps;
    Tensor is_empty = builder.scalar(DType::boolean, 0);
    for (int64_t axis = 0; axis < 2; ++axis) {
      const Tensor start = along(slice_at(boxes, 1, 1 - axis), 0, 5);
      Tensor length = along(slice_at(boxes, 1, 3 - axis), 0, 5) - start;
      if (!is_half_pixel) length = maximum(length, 1);
      const Tensor bin = length / bins[axis].number();
      Extent samples = std::max<int64_t>(stated_samples, 1);
      if (stated_samples <= 0) {
        samples = op.measured(maximum(cast(ceil(bin), DType::i64), 1));
        is_empty = is_empty | ~(bin > 0);
      }
      const auto numbers = [&](Extent extent, int64_t at) {
        return along(cast(builder.iota(extent), x.dtype()), at, 5);
      };
      const Tensor position =
          start + numbers(bins[axis], axis + 1) * bin +
          (numbers(samples, axis + 3) + 0.5) * bin / cast(builder.number(samples), x.dtype());
      const Tensor extent = cast(builder.number(x.extent(axis + 2)), x.dtype());
      // Samples less than a cell outside move to the edge; the others stay where they read zeros.
      const Tensor is_near = (position >= -1) & (position <= extent);
      taps.push_back(linear_taps(select(is_near, clamp(position, 0, extent - 1), -2)));
    }
    const Tensor values = sample(op, pixels, along(images, 0, 5), taps, averages ? "add" : "max");
    Tensor pooled = reduce(averages ? "mean" : "max", values, {3, 4});
    if (stated_samples <= 0) pooled = select(as_scalar(is_empty), 0, pooled);
    return reshape(pooled, without_axes(pooled.shape(), {3, 4}));
  };
  const Tensor boxes = with_shape(op.input(1), {count, 4}, "the list of regions") *
                           op.get_float("spatial_scale", 1) -
                       (is_half_pixel ? 0.5 : 0);
  const Tensor images = wrap_index(op.input(2), x.extent(0));
  if (stated_samples > 0) return move_axis(pool(boxes, images), -1, 1);
  return move_axis(each_region(op, count,
                               [&](Tensor number) {
                                 return pool(gather(boxes, number, 0), gather(images, number, 0));
                               }),
                   -1, 1);
}

// A bin that is smaller than the largest repeats its last cell.
Tensor lower_max_roi_pool(Op& op) {
  Builder& builder = op.builder();
  const Tensor x = op.input(0);
  require_rank(x, 4, "the input");
  const Pixels pixels(x);
  const Tensor regions = with_shape(op.input(1), {op.input(1).extent(0), 5}, "the list of regions");
  const Shape bins = to_shape(op.get_ints("pooled_shape"));
  require(bins.size() == 2, "pooled_shape needs 2 entries");
  const Tensor scaled = slice(regions, 1, 1, 4) * op.get_float("spatial_scale", 1);
  const Tensor corners = select(scaled < 0, ceil(scaled - 0.5), floor(scaled + 0.5));
  const Tensor images = wrap_index(cast(slice_at(regions, 1, 0), DType::i64), x.extent(0));
  const Tensor pooled = each_region(op, regions.extent(0), [&](Tensor number) {
    const Tensor box = gather(corners, number, 0);
    Tensor rows = along(gather(images, number, 0), 0, 5);
    Tensor is_empty = builder.scalar(DType::boolean, 0);
    for (int64_t axis = 0; axis < 2; ++axis) {
      const Tensor start = slice_at(box, 1, 1 - axis);
      const Tensor size = maximum(slice_at(box, 1, 3 - axis) - start + 1, 1) / bins[axis].number();
      const Tensor bin = along(cast(builder.iota(bins[axis]), x.dtype()), axis + 1, 5);
      const Tensor extent = builder.number(x.extent(axis + 2));
      const Tensor first = clamp(cast(floor(bin * size) + start, DType::i64), 0, extent);
      const Tensor end = clamp(cast(ceil((bin + 1) * size) + start, DType::i64), 0, extent);
      const Extent longest = op.measured(maximum(reduce("max", flatten(end - first), {0}), 1));
      rows = rows * extent +
             maximum(minimum(first + along(builder.iota(longest), axis + 3, 5), end - 1), 0);
      is_empty = is_empty | (end <= first);
    }
    const Tensor largest =
        select(unsqueeze(is_empty, -1), 0, reduce("max", gather(pixels.rows, rows, 0), {3, 4}));
    return reshape(largest, without_axes(largest.shape(), {3, 4}));
  });
  return move_axis(pooled, -1, 1);
}

}  // namespace

Operators region_operators() {
  return {
      {"MaxRoiPool", 1, widened(lower_max_roi_pool)},
      {"RoiAlign", 10, widened(lower_roi_align)},
  };
}

}  // namespace graft::onnx
