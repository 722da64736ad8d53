// Cutting, joining and padding.
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

Tensor slice_between(Tensor x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  require(step != 0, "a step is 0");
  const int64_t extent = x.dim(axis);
  if (extent == 0) return x;
  if (start < 0) start += extent;
  if (end < 0) end += extent;
  // A longer step takes one element as well, and could not be negated.
  step = std::clamp(step, -extent, extent);
  const int64_t last = step > 0 ? extent : extent - 1;
  start = std::clamp<int64_t>(start, 0, last);
  end = std::clamp<int64_t>(end, step > 0 ? 0 : -1, last);
  const int64_t distance = step > 0 ? end - start : start - end;
  const int64_t count = distance > 0 ? divide_up(distance, std::abs(step)) : 0;
  return slice(x, axis, start, count, count > 1 ? step : 1);
}

Tensor lower_slice(Op& op) {
  Tensor x = op.input(0);
  const Dims starts = op.opset() < 10 ? op.get_ints("starts") : op.known_ints(1);
  const Dims ends = op.opset() < 10 ? op.get_ints("ends") : op.known_ints(2);
  Dims axes = op.ints_moved_to_input("axes", 3, 10);
  if (axes.empty()) axes = axis_range(0, std::ssize(starts));
  axes = normalize_axes(axes, x.rank());
  const Dims steps = op.has_input(4) ? op.known_ints(4) : Dims(axes.size(), 1);
  require(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
          "starts, ends, axes and steps differ in length");
  for (size_t i = 0; i < axes.size(); ++i)
    x = slice_between(x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

Objects lower_split(Op& op) {
  const Tensor x = op.input(0);
  const int64_t axis = op.get_int("axis", 0);
  const auto count = static_cast<int64_t>(op.output_count());
  require(op.get_int("num_outputs", count) == count, "num_outputs differs from its ", count,
          " outputs");
  Dims sizes = op.ints_moved_to_input("split", 1, 13);
  if (sizes.empty()) {
    const int64_t size = op.opset() < 18 ? divide_evenly(x.extent(axis), count, "elements").number()
                                         : divide_up(x.dim(axis), count);
    for (int64_t i = 0; i < count; ++i)
      sizes.push_back(std::clamp<int64_t>(x.dim(axis) - (i * size), 0, size));
  }
  require(std::ssize(sizes) == count, "the sizes ", sizes, " do not fit its ", count, " outputs");
  const Tensors parts = split(x, axis, sizes);
  return {parts.begin(), parts.end()};
}

// The cell of an axis that stands at a position outside it.
int64_t cell_at(int64_t position, int64_t extent, std::string_view mode) {
  if (mode == "edge" || extent == 1) return std::clamp<int64_t>(position, 0, extent - 1);
  const int64_t period = mode == "wrap" ? extent : 2 * (extent - 1);
  const int64_t phase = ((position % period) + period) % period;
  return phase < extent ? phase : period - phase;
}

Tensor pad_with_own_cells(Tensor x, int64_t axis, int64_t before, int64_t after,
                          std::string_view mode) {
  const int64_t extent = x.dim(axis);
  const auto margin = [&](int64_t first, int64_t count) {
    require(extent > 0, "an empty axis has nothing to pad with");
    x.builder().plan_table(count);
    Dims cells(count);
    for (int64_t i = 0; i < count; ++i) cells[i] = cell_at(first + i, extent, mode);
    return take(x, cells, axis);
  };
  Tensors parts;
  if (before > 0) parts.push_back(margin(-before, before));
  parts.push_back(x);
  if (after > 0) parts.push_back(margin(extent, after));
  return join(parts, axis);
}

// Removes what negative pads ask for.
Tensor crop(Tensor x, const Dims& before, const Dims& after) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t extent = x.dim(axis);
    const int64_t front = std::min<int64_t>(before[axis], 0);
    const int64_t back = std::min<int64_t>(after[axis], 0);
    require(front >= -extent && back >= -(extent + front), "the pads remove more than the ", extent,
            " cells of axis ", axis);
    x = slice(x, axis, -front, extent + front + back);
  }
  return x;
}

Tensor pad_with_value(Tensor x, Operand value, const Dims& before, const Dims& after) {
  const auto positive = [](const Dims& pads) {
    Shape amounts;
    for (const int64_t amount : pads) amounts.emplace_back(std::max<int64_t>(amount, 0));
    return amounts;
  };
  return crop(pad(x, value, positive(before), positive(after)), before, after);
}

Tensor lower_pad(Op& op) {
  Tensor x = op.input(0);
  const Dims pads = op.opset() < 11 ? op.get_ints("pads") : op.known_ints(1);
  const Dims axes =
      op.has_input(3) ? normalize_axes(op.known_ints(3), x.rank()) : axis_range(0, x.rank());
  require(pads.size() == 2 * axes.size(), "the pads ", pads, " do not fit ", axes.size(), " axes");
  Dims before(x.rank());
  Dims after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = pads[axes.size() + i];
  }

  const double fixed_value = op.opset() < 11 ? op.get_float("value", 0) : 0;
  const Tensor value = op.optional_input(2);
  const std::string_view mode = op.get_choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") {
    const bool is_given = value && product(value.shape()) != 0;
    return pad_with_value(x, is_given ? Operand(as_scalar(value)) : fixed_value, before, after);
  }
  x = crop(x, before, after);
  for (const int64_t axis : axes) x = pad_with_own_cells(x, axis, before[axis], after[axis], mode);
  return x;
}

Tensor lower_center_crop_pad(Op& op) {
  const Tensor x = op.input(0);
  const Shape shape = to_shape(op.known_ints(1));
  const Dims axes = normalize_axes(op.get_ints("axes", axis_range(0, x.rank())), x.rank());
  require(shape.size() == axes.size(), "the shape ", shape, " does not fit the axes ", axes);
  Dims before(x.rank());
  Dims after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = shape[i].number() - x.dim(axes[i]);
    before[axes[i]] = growth / 2;
    after[axes[i]] = growth - (growth / 2);
  }
  return pad_with_value(x, 0, before, after);
}

Tensor lower_trilu(Op& op) {
  const Tensor x = op.input(0);
  const Tensor diagonal = positions(x, -1) - positions(x, -2);
  const Operand k = op.has_input(1) ? Operand(as_scalar(op.input(1))) : 0;
  return select(op.get_flag("upper", true) ? diagonal >= k : diagonal <= k, x, 0);
}

}  // namespace

Operators slicing_operators() {
  return {
      {"CenterCropPad", 18, lower_center_crop_pad},
      {"Concat", 4, [](Op& op) { return join(op.inputs(), op.get_int("axis")); }},
      {"Pad", 2, lower_pad},
      {"Slice", 1, lower_slice},
      {"Split", 2, lower_split},
      {"Trilu", 14, lower_trilu},
  };
}

}  // namespace graft::onnx
