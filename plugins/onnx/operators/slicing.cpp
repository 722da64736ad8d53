// Cutting, joining and padding.
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

Integers as_integers(const Dims& numbers) { return {numbers.begin(), numbers.end()}; }

Tensor slice_between_numbers(Tensor x, int64_t axis, int64_t start, int64_t end, int64_t step) {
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

// The same where anything is open, in the forms that the symbols' ranges simplify best.
Tensor slice_between(Tensor x, int64_t axis, Integer start, Integer end, int64_t step) {
  if (x.extent(axis).is_number() && start.is_number() && end.is_number())
    return slice_between_numbers(x, axis, start.number(), end.number(), step);
  require(step != 0, "a step is 0");
  const Integer extent(x.extent(axis));
  const auto wrapped = [&](const Integer& position) {
    const Integer near = position.is_number()
                             ? std::clamp(position.number(), -kLongestAxis - 1, kLongestAxis)
                             : position;
    return near + (Integer::less(near, 0) * extent);
  };
  const bool is_from_end = start.is_number() && start.number() < 0;
  const bool is_to_end = end.is_number() && end.number() >= kLongestAxis;
  step = std::clamp(step, -kLongestAxis, kLongestAxis);
  Integer distance;
  if (step > 0) {
    start = is_from_end ? extent - Integer::min(-std::max(start.number(), -kLongestAxis), extent)
                        : Integer::max(wrapped(start), 0);
    distance = (is_to_end ? extent : Integer::min(wrapped(end), extent)) - start;
  } else {
    start = start.is(-1) ? extent - 1 : Integer::min(Integer::max(wrapped(start), 0), extent - 1);
    distance = start - Integer::max(wrapped(end), -1);
  }
  const Integer count = Integer::ceil_div(Integer::max(distance, 0), std::abs(step));
  return slice(x, axis, count.is(0) ? 0 : start.extent(), count.extent(), step);
}

Tensor lower_slice(Op& op) {
  Tensor x = op.input(0);
  const Integers starts = op.opset() < 10 ? as_integers(op.get_ints("starts")) : op.positions(1);
  const Integers ends = op.opset() < 10 ? as_integers(op.get_ints("ends")) : op.positions(2);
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
  Shape sizes = op.opset() < 13   ? to_shape(op.get_ints("split", {}))
                : op.has_input(1) ? op.sizes(1)
                                  : Shape();
  if (sizes.empty() && op.opset() < 18) {
    sizes.assign(count, divide_evenly(x.extent(axis), count, "elements"));
  } else if (sizes.empty()) {
    const Integer whole(x.extent(axis));
    const Integer size = Integer::ceil_div(whole, count);
    for (int64_t i = 0; i < count; ++i)
      sizes.push_back(Integer::min(Integer::max(whole - (size * i), 0), size).extent());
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

// A margin may be no longer than the axis here, which the slices check.
Tensor pad_open_axis(Tensor x, int64_t axis, Extent before, Extent after, std::string_view mode) {
  const Extent extent = x.extent(axis);
  const auto margin = [&](Extent count, bool is_front) {
    if (mode == "wrap") return slice(x, axis, is_front ? extent - count : 0, count);
    if (mode == "reflect") return slice(x, axis, is_front ? count : extent - 2, count, -1);
    return broadcast(slice(x, axis, is_front ? 0 : extent - 1, 1),
                     with_extent(x.shape(), axis, count));
  };
  Tensors parts{x};
  if (before != 0) parts.insert(parts.begin(), margin(before, true));
  if (after != 0) parts.push_back(margin(after, false));
  return join(parts, axis);
}

Tensor pad_with_own_cells(Tensor x, int64_t axis, Extent before, Extent after,
                          std::string_view mode) {
  if (!is_static({x.extent(axis), before, after}))
    return pad_open_axis(x, axis, before, after, mode);
  const int64_t extent = x.dim(axis);
  const auto margin = [&](int64_t first, int64_t count) {
    require(extent > 0, "an empty axis has nothing to pad with");
    x.builder().plan_table(count);
    Dims cells(count);
    for (int64_t i = 0; i < count; ++i) cells[i] = cell_at(first + i, extent, mode);
    return take(x, cells, axis);
  };
  Tensors parts;
  if (before != 0) parts.push_back(margin(-before.number(), before.number()));
  parts.push_back(x);
  if (after != 0) parts.push_back(margin(extent, after.number()));
  return join(parts, axis);
}

// Removes what negative pads ask for.
Tensor crop(Tensor x, const Integers& before, const Integers& after) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Integer front = Integer::max(before[axis] * -1, 0);
    const Integer left = Integer(x.extent(axis)) - front + Integer::min(after[axis], 0);
    require(left.bounds().max >= 0, "the pads remove more than the ", x.extent(axis),
            " cells of axis ", axis);
    x = slice(x, axis, front.extent(), left.extent());
  }
  return x;
}

Shape positive(const Integers& pads) {
  Shape amounts;
  for (const Integer& amount : pads) amounts.push_back(Integer::max(amount, 0).extent());
  return amounts;
}

Tensor pad_with_value(Tensor x, Operand value, const Integers& before, const Integers& after) {
  return crop(pad(x, value, positive(before), positive(after)), before, after);
}

Tensor lower_pad(Op& op) {
  Tensor x = op.input(0);
  const Integers pads = op.opset() < 11 ? as_integers(op.get_ints("pads")) : op.positions(1);
  const Dims axes =
      op.has_input(3) ? normalize_axes(op.known_ints(3), x.rank()) : axis_range(0, x.rank());
  require(pads.size() == 2 * axes.size(), "the pads ", pads, " do not fit ", axes.size(), " axes");
  Integers before(x.rank());
  Integers after(x.rank());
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
  for (const int64_t axis : axes)
    x = pad_with_own_cells(x, axis, positive(before)[axis], positive(after)[axis], mode);
  return x;
}

Tensor lower_center_crop_pad(Op& op) {
  const Tensor x = op.input(0);
  const Shape shape = to_shape(op.known_ints(1));
  const Dims axes = normalize_axes(op.get_ints("axes", axis_range(0, x.rank())), x.rank());
  require(shape.size() == axes.size(), "the shape ", shape, " does not fit the axes ", axes);
  Integers before(x.rank());
  Integers after(x.rank());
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
