// Resizing is separable: each axis is a gather, or a weighted sum of gathers. Their tables are
// computed at import where they can be, and otherwise in each run.
#include <cmath>

#include "operators/cubic.hpp"
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

struct Method {
  std::string_view mode;
  std::string_view coordinates = "asymmetric";
  std::string_view rounding = "legacy";
  double cubic_coefficient = 0;
  bool excludes_outside = false;
  bool antialiases = false;
  double extrapolation_value = 0;

  bool crops() const { return coordinates == "tf_crop_and_resize"; }
};

// One axis. The tensors are scalars.
struct Stretch {
  int64_t axis = 0;
  Extent input;
  Extent output;
  Tensor scale;
  Tensor exact_output;  // Before it is rounded to a whole number.
  Tensor roi_start;     // Both are false for all of the axis.
  Tensor roi_end;
  std::optional<double> known_scale;

  bool is_fixed() const {
    return is_static({input, output}) && known_scale &&
           (!roi_start || (roi_start.is_constant() && roi_end.is_constant()));
  }
};

Tensor real(Builder& builder, Extent extent, DType dtype) {
  return cast(builder.number(extent), dtype);
}

// Where each output cell lies in the input.
Tensor sources_of(const Stretch& stretch, std::string_view coordinates, DType dtype) {
  Builder& builder = stretch.scale.builder();
  const Tensor x = cast(builder.iota(stretch.output), dtype);
  const Tensor scale = cast(stretch.scale, dtype);
  const Tensor last = real(builder, stretch.input, dtype) - 1;
  const Tensor gaps = real(builder, stretch.output, dtype) - 1;
  if (coordinates == "asymmetric") return x / scale;
  if (coordinates == "tf_half_pixel_for_nn") return (x + 0.5) / scale;
  if (coordinates == "align_corners") return select(gaps > 0, x * last / gaps, 0);
  if (coordinates == "tf_crop_and_resize") {
    const Tensor start =
        stretch.roi_start ? cast(stretch.roi_start, dtype) : builder.scalar(dtype, 0);
    const Tensor end = stretch.roi_start ? cast(stretch.roi_end, dtype) : builder.scalar(dtype, 1);
    return select(gaps > 0, start * last + x * (end - start) * last / gaps,
                  0.5 * (start + end) * last);
  }
  const Tensor centre = (x + 0.5) / scale;
  if (coordinates == "half_pixel_symmetric")
    return (last + 1) / 2 * (1 - (gaps + 1) / cast(stretch.exact_output, dtype)) + centre - 0.5;
  return coordinates == "half_pixel" ? centre - 0.5 : select(gaps > 0, centre - 0.5, 0);
}

Tensor clamped_cells(Tensor positions, Extent extent) {
  return clamp(cast(positions, DType::i64), 0, positions.builder().number(extent) - 1);
}

Tensor read_cells(Tensor x, Tensor cells, int64_t axis) {
  cells = x.builder().fold(cells);
  return cells.is_constant() ? take(x, cells.to_vector<int64_t>(), axis) : gather(x, cells, axis);
}

// Single precision, as in the frameworks: with a scale of 0.6f, cell 3 is at 5 and not just below.
Tensor pick_nearest(Tensor x, const Stretch& stretch, const Method& method) {
  const std::string_view rounding = method.rounding;
  const bool keeps_cells_whole =
      method.coordinates == "asymmetric"
          ? rounding == "floor" || rounding == "legacy"
          : method.coordinates == "half_pixel" && rounding.starts_with("round");
  for (const int64_t times : {2, 4, 8}) {
    if (keeps_cells_whole && stretch.known_scale == times &&
        stretch.output == stretch.input * times)
      return repeat_each(x, stretch.axis, times);
  }
  const Tensor at = sources_of(stretch, method.coordinates, DType::f32);
  // The fraction is exact, where adding a half could round.
  const Tensor fraction = at - floor(at);
  const Tensor rounds_up = rounding == "round_prefer_floor"  ? fraction > 0.5
                           : rounding == "round_prefer_ceil" ? fraction >= 0.5
                           : rounding == "legacy"
                               ? (fraction > 0) & (cast(stretch.scale, DType::f32) < 1)
                               : fraction > (rounding == "ceil" ? 0 : 1);
  return read_cells(x, clamped_cells(floor(at) + cast(rounds_up, DType::f32), stretch.input),
                    stretch.axis);
}

Tensor kernel(Tensor distance, const Method& method) {
  if (method.mode == "linear") return maximum(1 - distance, 0);
  return select(distance <= 1, cubic_near(distance, method.cubic_coefficient),
                select(distance < 2, cubic_far(distance, method.cubic_coefficient), 0));
}

Tensor interpolate(Op& op, Tensor x, const Stretch& stretch, const Method& method) {
  constexpr int64_t kMostSeparateTaps = 4;
  Builder& builder = op.builder();
  // Tables of a run are in the image's own type, which its device has.
  const DType dtype = stretch.is_fixed() ? DType::f64 : x.dtype();
  const Tensor narrowing =
      method.antialiases ? minimum(cast(stretch.scale, dtype), 1) : builder.scalar(dtype, 1);
  const Extent reach = op.measured(
      builder.fold(cast(ceil((method.mode == "linear" ? 1 : 2) / narrowing), DType::i64)));
  const Extent taps = reach * 2;
  if (is_static({taps, stretch.output})) builder.plan_table(taps.number(), stretch.output.number());

  // [taps, output]
  const Tensor at = sources_of(stretch, method.coordinates, dtype);
  const Tensor sources =
      floor(at) + unsqueeze(cast(builder.iota(taps) + 1 - builder.number(reach), dtype), 1);
  const Tensor cells = builder.fold(clamped_cells(sources, stretch.input));
  Tensor weights = kernel(abs(sources - at) * narrowing, method);
  if (method.excludes_outside) weights = select(equal(cast(cells, dtype), sources), weights, 0);
  if (method.excludes_outside || method.antialiases) {
    const Tensor total = reduce("sum", weights, {0});
    weights = weights / select(equal(total, 0), 1, total);
  }
  weights = builder.fold(cast(weights, x.dtype()));

  const int64_t axis = stretch.axis;
  if (taps.bounds().max > kMostSeparateTaps) {
    const Tensor spread = reshape(weights, weights.shape() + Shape(x.rank() - axis - 1, Extent(1)));
    return squeeze(reduce("sum", gather(x, cells, axis) * spread, {axis}), axis);
  }
  Tensor sum;
  for (int64_t tap = 0; tap < taps.number(); ++tap) {
    const Tensor term = read_cells(x, slice_at(cells, 0, tap), axis) *
                        builder.fold(along(slice_at(weights, 0, tap), axis, x.rank()));
    sum = sum ? sum + term : term;
  }
  return sum;
}

Tensor extrapolate(Tensor y, const Stretch& stretch, const Method& method) {
  const Tensor at = sources_of(stretch, method.coordinates, DType::f32);
  const Tensor is_outside = (at < 0) | (at > real(y.builder(), stretch.input, DType::f32) - 1);
  return select(along(is_outside, stretch.axis, y.rank()), method.extrapolation_value, y);
}

// The standard does not say how interpolated integers are rounded. ONNX Runtime truncates plain
// linear ones. The nudge keeps a rounding error from taking 1 off a flat region.
Tensor to_whole_numbers(Tensor y, const Method& method) {
  constexpr double kNudge = 1.0 / 2048;
  if (method.mode != "linear" || method.antialiases) return round(y);
  return select(y < 0, y - kNudge, y + kNudge);
}

Tensor resize(Op& op, Tensor x, std::vector<Stretch> stretches, const Method& method) {
  std::erase_if(stretches, [](const Stretch& stretch) {
    return stretch.output == stretch.input && stretch.known_scale == 1 && !stretch.roi_start;
  });
  // Shrinking comes first, which keeps the steps between small. The last axis, whose gathers cost
  // the most, is resized while the image is at its smallest.
  std::ranges::sort(stretches, {}, [](const Stretch& each) {
    const bool shrinks =
        each.known_scale.value_or(1) < 1 || (!each.known_scale && each.output.is_number());
    return std::pair(!shrinks, shrinks ? each.axis : -each.axis);
  });
  const bool interpolates = method.mode != "nearest" && !stretches.empty();
  const bool rounds = interpolates && !is_float(x.dtype());
  Tensor y = interpolates ? widen(x) : x;
  if (rounds) y = cast(x, bit_width(x.dtype()) == 8 ? DType::f32 : DType::f64);
  for (const Stretch& stretch : stretches) {
    if (stretch.output.is_number()) op.builder().plan_table(stretch.output.number());
    if (stretch.output == 0) {
      y = slice(y, stretch.axis, 0, 0);
      continue;
    }
    require(stretch.input != 0, "an empty axis cannot be resized to ", stretch.output);
    y = interpolates ? interpolate(op, y, stretch, method) : pick_nearest(y, stretch, method);
  }
  for (const Stretch& stretch : stretches) {
    if (stretch.roi_start) y = extrapolate(y, stretch, method);
  }
  return cast(rounds ? to_whole_numbers(y, method) : y, x.dtype());
}

// One element of a list, as a constant if it is the same in every run.
Tensor element_of(Op& op, Tensor list, int64_t index) {
  const std::optional<double> known = op.number_at(list, index);
  return known ? op.builder().scalar(list.dtype(), *known) : slice_at(list, 0, index);
}

std::vector<Stretch> by_scales(Op& op, Tensor x, const Dims& axes, Tensor scales) {
  scales = with_shape(op.setting(scales), {std::ssize(axes)}, "the list of scales");
  std::vector<Stretch> stretches;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const std::optional<double> known = op.number_at(scales, i);
    require(!known || (*known > 0 && std::isfinite(*known)), "a scale is ", known.value_or(0));
    const Extent input = x.extent(axes[i]);
    const Tensor scale = cast(element_of(op, scales, i), DType::f32);
    const Tensor exact = real(op.builder(), input, DType::f32) * scale;
    const Extent output = known == 1 ? input : op.sizes_of(cast(exact, DType::i64))[0];
    stretches.push_back({.axis = axes[i],
                         .input = input,
                         .output = output,
                         .scale = scale,
                         .exact_output = exact,
                         .known_scale = known});
  }
  return stretches;
}

std::vector<Stretch> by_sizes(Op& op, Tensor x, const Dims& axes, const Shape& sizes,
                              std::string_view policy) {
  require(sizes.size() == axes.size(), "the sizes ", sizes, " do not fit ", axes.size(), " axes");
  Builder& builder = op.builder();
  std::vector<Stretch> stretches;
  Tensor common;
  const DType common_type = is_static(x.shape() + sizes) ? DType::f64 : DType::f32;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Extent input = x.extent(axes[i]);
    const DType dtype =
        policy == "stretch" && is_static({input, sizes[i]}) ? DType::f64 : common_type;
    const Tensor output = real(builder, sizes[i], dtype);
    Stretch& stretch = stretches.emplace_back(Stretch{
        axes[i], input, sizes[i], output / real(builder, Extent::max(input, 1), dtype), output});
    for (const int64_t times : {8, 4, 2, 1}) {
      if (sizes[i] == input * times)
        stretch.scale = builder.scalar(dtype, static_cast<double>(times));
    }
    if (policy != "stretch")
      common = common ? binary(policy == "not_larger" ? "min" : "max", common, stretch.scale)
                      : stretch.scale;
  }
  for (Stretch& stretch : stretches) {
    if (common) {
      stretch.scale = common;
      stretch.exact_output = common * real(builder, stretch.input, common_type);
      stretch.output = op.measured(builder.fold(cast(stretch.exact_output + 0.5, DType::i64)));
    }
    stretch.scale = builder.fold(stretch.scale);
    if (stretch.scale.is_constant()) stretch.known_scale = op.number_at(stretch.scale, 0);
  }
  return stretches;
}

Tensor lower_upsample(Op& op) {
  const Tensor x = op.input(0);
  const auto listed = [&](const std::vector<double>& numbers) {
    return op.builder().constant(DType::f32, {std::ssize(numbers)}, numbers);
  };
  const Tensor scales =
      op.opset() < 7   ? listed({1, 1, op.get_float("height_scale"), op.get_float("width_scale")})
      : op.opset() < 9 ? listed(op.get_floats("scales"))
                       : op.input(1);
  const bool is_nearest = op.get_choice("mode", {"nearest", "linear", "bilinear"}) == "nearest";
  return resize(op, x, by_scales(op, x, axis_range(0, x.rank()), scales),
                {.mode = is_nearest ? "nearest" : "linear"});
}

Method read_method(Op& op) {
  return {.mode = op.get_choice("mode", {"nearest", "linear", "cubic"}),
          .coordinates = op.get_choice(
              "coordinate_transformation_mode",
              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
               "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          .rounding = op.get_choice("nearest_mode",
                                    {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          .cubic_coefficient = op.get_float("cubic_coeff_a", -0.75),
          .excludes_outside = op.get_flag("exclude_outside"),
          .antialiases = op.get_flag("antialias"),
          .extrapolation_value = op.get_float("extrapolation_value", 0)};
}

void crop(Op& op, std::vector<Stretch>& stretches) {
  const int64_t count = std::ssize(stretches);
  const Tensor roi = with_shape(op.setting(op.input(1)), {2 * count}, "the region");
  for (int64_t i = 0; i < count; ++i) {
    if (op.number_at(roi, i) == 0 && op.number_at(roi, count + i) == 1) continue;
    stretches[i].roi_start = element_of(op, roi, i);
    stretches[i].roi_end = element_of(op, roi, count + i);
  }
}

Tensor lower_resize(Op& op) {
  if (op.opset() < 11) return lower_upsample(op);
  const Tensor x = op.input(0);
  const Method method = read_method(op);
  const Dims axes = normalize_axes(op.get_ints("axes", axis_range(0, x.rank())), x.rank());
  const std::string_view policy =
      op.get_choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const auto is_given = [&](size_t index) {
    return op.has_input(index) && product(op.input(index).shape()) != 0;
  };
  require(is_given(2) != is_given(3), "it needs either scales or sizes");
  const auto read_sizes = [&] {
    const Tensor sizes = op.input(3);
    return is_static(sizes.shape()) ? op.sizes(3) : op.sizes_of(reshape(sizes, {std::ssize(axes)}));
  };
  std::vector<Stretch> stretches = is_given(2) ? by_scales(op, x, axes, op.input(2))
                                               : by_sizes(op, x, axes, read_sizes(), policy);
  if (method.crops()) crop(op, stretches);
  return resize(op, x, stretches, method);
}

}  // namespace

Operators resize_operators() {
  return {
      {"Resize", 10, lower_resize},
      {"Upsample", 1, lower_upsample},
  };
}

}  // namespace graft::onnx
