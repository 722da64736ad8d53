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

// For axes or steps that only a run knows: each axis is a gather.
Tensor slice_by_data(Op& op) {
  Builder& builder = op.builder();
  Tensor x = op.input(0);
  const Tensor axes = op.has_input(3) ? op.input(3) : builder.iota(op.input(1).extent(0));
  const Tensor extents = builder.list(x.shape());
  const Tensor ones = builder.full(DType::i64, extents.shape(), 1);
  const auto for_each_axis = [&](size_t index, Tensor fallback) {
    if (!op.has_input(index)) return fallback;
    const Tensor given = with_shape(cast(op.input(index), DType::i64), axes.shape(), "a list");
    return scatter(fallback, axes, clamp(given, -kLongestAxis - 1, kLongestAxis), "replace");
  };
  const Tensor steps = for_each_axis(4, ones);
  op.require_that(reduce("min", abs(steps), {0}) > 0, "a step is 0");
  const Tensor back = cast(steps < 0, DType::i64);
  const auto wrapped = [&](Tensor position) {
    return select(position < 0, position + extents, position);
  };
  const Tensor starts = clamp(wrapped(for_each_axis(1, ones - 1)), 0, extents - back);
  const Tensor ends = clamp(wrapped(for_each_axis(2, extents)), -back, extents - back);
  const Shape counts = op.sizes_of(maximum((ends - starts + steps + 2 * back - 1) / steps, 0));
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    x = gather(x, slice_at(starts, 0, axis) + builder.iota(counts[axis]) * slice_at(steps, 0, axis),
               axis);
  return x;
}

Tensor lower_slice(Op& op) {
  Tensor x = op.input(0);
  const std::optional<Dims> stated_axes = op.ints_moved_to_input("axes", 3, 10);
  const std::optional<Dims> stated_steps = op.has_input(4) ? op.fixed_ints(4) : Dims();
  if (!stated_axes || !stated_steps || (op.has_input(1) && !is_static(op.input(1).shape())))
    return slice_by_data(op);
  const Integers starts = op.opset() < 10 ? as_integers(op.get_ints("starts")) : op.positions(1);
  const Integers ends = op.opset() < 10 ? as_integers(op.get_ints("ends")) : op.positions(2);
  const Dims axes = normalize_axes(
      stated_axes->empty() ? axis_range(0, std::ssize(starts)) : *stated_axes, x.rank());
  const Dims steps = op.has_input(4) ? *stated_steps : Dims(axes.size(), 1);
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

// The cells of an axis that stand at positions outside it.
Tensor cells_at(Tensor positions, Tensor extent, std::string_view mode) {
  if (mode == "edge") return clamp(positions, 0, extent - 1);
  const Tensor period = mode == "wrap" ? extent : maximum(2 * (extent - 1), 1);
  const Tensor phase = binary("rem", binary("rem", positions, period) + period, period);
  return select(phase < extent, phase, period - phase);
}

Tensor pad_with_own_cells(Tensor x, int64_t axis, Extent before, Extent after,
                          std::string_view mode) {
  Builder& builder = x.builder();
  const Tensor extent = builder.number(x.extent(axis));
  const auto margin = [&](Tensor first, Extent count) {
    require(x.extent(axis) != 0, "an empty axis has nothing to pad with");
    if (count.is_number()) builder.plan_table(count.number());
    const Tensor cells = builder.fold(cells_at(first + builder.iota(count), extent, mode));
    return cells.is_constant() ? take(x, cells.to_vector<int64_t>(), axis) : gather(x, cells, axis);
  };
  Tensors parts;
  if (before != 0) parts.push_back(margin(-builder.number(before), before));
  parts.push_back(x);
  if (after != 0) parts.push_back(margin(extent, after));
  return join(parts, axis);
}

// The amounts before each axis, and then those after.
Integers read_pads(Op& op, int64_t rank) {
  const std::optional<Dims> stated = op.has_input(3) ? op.fixed_ints(3) : axis_range(0, rank);
  if (!stated) {
    const Tensor given = transpose_matrices(reshape(op.input(1), {2, op.input(3).extent(0)}));
    return op.positions_of(transpose_matrices(
        scatter(op.builder().full(given.dtype(), {rank, 2}, 0), op.input(3), given, "replace")));
  }
  const Dims axes = normalize_axes(*stated, rank);
  const Integers pads = op.opset() < 11 ? as_integers(op.get_ints("pads"))
                        : is_static(op.input(1).shape())
                            ? op.positions(1)
                            : op.positions_of(reshape(op.input(1), {2 * std::ssize(axes)}));
  require(pads.size() == 2 * axes.size(), "the pads ", pads, " do not fit ", axes.size(), " axes");
  Integers all(2 * rank);
  for (size_t i = 0; i < axes.size(); ++i) {
    all[axes[i]] = pads[i];
    all[rank + axes[i]] = pads[axes.size() + i];
  }
  return all;
}

Tensor lower_pad(Op& op) {
  Tensor x = op.input(0);
  const Integers pads = read_pads(op, x.rank());
  Integers before(pads.begin(), pads.begin() + x.rank());
  Integers after(pads.begin() + x.rank(), pads.end());
  const double fixed_value = op.opset() < 11 ? op.get_float("value", 0) : 0;
  const Tensor value = op.optional_input(2);
  const std::string_view mode = op.get_choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") {
    const bool is_given = value && product(value.shape()) != 0;
    return pad_or_crop(x, is_given ? Operand(as_scalar(value)) : fixed_value, before, after);
  }
  constexpr int64_t kMostOpenPads = 4;
  const auto open_pads = std::ranges::count_if(
      pads, [](const Integer& pad) { return pad.bounds().min != pad.bounds().max; });
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Extent total = (Integer(x.extent(axis)) + before[axis] + after[axis]).extent();
    Integers cut_before(x.rank());
    Integers cut_after(x.rank());
    cut_before[axis] = Integer::min(before[axis], 0);
    cut_after[axis] = Integer::min(after[axis], 0);
    x = pad_with_own_cells(pad_or_crop(x, 0, cut_before, cut_after), axis,
                           Integer::max(before[axis], 0).extent(),
                           Integer::max(after[axis], 0).extent(), mode);
    // The same extent in a shorter formula, since those of all axes are multiplied.
    x = slice(x, axis, 0, open_pads > kMostOpenPads ? op.builder().abbreviate(total) : total);
  }
  return x;
}

Tensor lower_center_crop_pad(Op& op) {
  const Tensor x = op.input(0);
  const Shape shape = op.sizes(1);
  const Dims axes = normalize_axes(op.get_ints("axes", axis_range(0, x.rank())), x.rank());
  require(shape.size() == axes.size(), "the shape ", shape, " does not fit the axes ", axes);
  Integers before(x.rank());
  Integers after(x.rank());
  Shape result = x.shape();
  for (size_t i = 0; i < axes.size(); ++i) {
    const Integer growth = Integer(shape[i]) - Integer(std::exchange(result[axes[i]], shape[i]));
    before[axes[i]] = Integer::floor_div(Integer::max(growth, 0), 2) -
                      Integer::floor_div(Integer::max(growth * -1, 0), 2);
    after[axes[i]] = growth - before[axes[i]];
  }
  return conform(pad_or_crop(x, 0, before, after), result);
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
