// Resizing is separable: each axis is a gather, or a weighted sum of gathers, by tables that are
// computed here.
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
};

struct Stretch {
  int64_t axis = 0;
  int64_t input = 0;
  int64_t output = 0;
  double scale = 1;
  double exact_output = 0;  // Before it is rounded to a whole number.
  double roi_start = 0;
  double roi_end = 1;
};

// Where an output cell lies in the input.
template <class Real>
Real source_of(int64_t cell, const Stretch& stretch, std::string_view coordinates) {
  const auto x = static_cast<Real>(cell);
  const auto scale = static_cast<Real>(stretch.scale);
  const auto last = static_cast<Real>(stretch.input - 1);
  const auto length = static_cast<Real>(stretch.exact_output);
  const Real half = 0.5;
  if (coordinates == "asymmetric") return x / scale;
  if (coordinates == "align_corners")
    return stretch.output > 1 ? x * last / static_cast<Real>(stretch.output - 1) : 0;
  if (coordinates == "tf_half_pixel_for_nn") return (x + half) / scale;
  if (coordinates == "pytorch_half_pixel" && stretch.output == 1) return 0;
  if (coordinates == "tf_crop_and_resize") {
    const auto start = static_cast<Real>(stretch.roi_start);
    const auto end = static_cast<Real>(stretch.roi_end);
    if (stretch.output == 1) return half * (start + end) * last;
    return (start * last) + (x * (end - start) * last / static_cast<Real>(stretch.output - 1));
  }
  Real offset = 0;
  if (coordinates == "half_pixel_symmetric")
    offset = (last + 1) / 2 * (1 - static_cast<Real>(stretch.output) / length);
  return offset + ((x + half) / scale) - half;
}

int64_t clamped_cell(double position, int64_t extent) {
  return static_cast<int64_t>(std::clamp(position, 0.0, static_cast<double>(extent - 1)));
}

double round_to_cell(double position, std::string_view rounding, double scale) {
  if (rounding == "round_prefer_floor") return std::ceil(position - 0.5);
  if (rounding == "round_prefer_ceil") return std::floor(position + 0.5);
  const bool rounds_up = rounding == "ceil" || (rounding == "legacy" && scale < 1);
  return rounds_up ? std::ceil(position) : std::floor(position);
}

// Single precision, as in the frameworks: with a scale of 0.6f, cell 3 is at 5 and not just below.
Tensor pick_nearest(Tensor x, const Stretch& stretch, const Method& method) {
  Dims cells(stretch.output);
  for (int64_t cell = 0; cell < stretch.output; ++cell) {
    const double position = source_of<float>(cell, stretch, method.coordinates);
    cells[cell] =
        clamped_cell(round_to_cell(position, method.rounding, stretch.scale), stretch.input);
  }
  return take(x, cells, stretch.axis);
}

double kernel(double distance, const Method& method) {
  if (method.mode == "linear") return std::max(1 - distance, 0.0);
  if (distance <= 1) return cubic_near(distance, method.cubic_coefficient);
  return distance < 2 ? cubic_far(distance, method.cubic_coefficient) : 0;
}

// Tables of [count, output]: which cells make up each output cell, and with what weights.
struct TapTable {
  int64_t count = 0;
  Dims cells;
  std::vector<double> weights;
};

TapTable compute_taps(Builder& builder, const Stretch& stretch, const Method& method) {
  const double narrowing = method.antialiases ? std::min(stretch.scale, 1.0) : 1;
  const double reach = std::ceil((method.mode == "linear" ? 1 : 2) / narrowing);
  const int64_t count = 2 * static_cast<int64_t>(reach);
  builder.plan_table(count, stretch.output);
  TapTable taps{count, Dims(count * stretch.output), std::vector<double>(count * stretch.output)};
  for (int64_t cell = 0; cell < stretch.output; ++cell) {
    const double position = source_of<double>(cell, stretch, method.coordinates);
    double total = 0;
    for (int64_t tap = 0; tap < count; ++tap) {
      const double source = std::floor(position) + 1 - reach + static_cast<double>(tap);
      const int64_t at = (tap * stretch.output) + cell;
      taps.cells[at] = clamped_cell(source, stretch.input);
      if (method.excludes_outside && static_cast<double>(taps.cells[at]) != source) continue;
      taps.weights[at] = kernel(std::abs(source - position) * narrowing, method);
      total += taps.weights[at];
    }
    for (int64_t tap = 0; tap < count && total != 0; ++tap)
      taps.weights[(tap * stretch.output) + cell] /= total;
  }
  return taps;
}

Tensor interpolate(Tensor x, const Stretch& stretch, const Method& method) {
  constexpr int64_t kMostSeparateTaps = 4;
  Builder& builder = x.builder();
  const TapTable taps = compute_taps(builder, stretch, method);
  const int64_t axis = stretch.axis;
  if (taps.count > kMostSeparateTaps) {
    Dims dims(x.rank() - axis + 1, 1);
    dims[0] = taps.count;
    dims[1] = stretch.output;
    const Tensor seen = gather(x, builder.integers({taps.count, stretch.output}, taps.cells), axis);
    const Tensor weights = builder.constant(x.dtype(), dims, taps.weights);
    return squeeze(reduce("sum", seen * weights, {axis}), axis);
  }
  Tensor sum;
  for (int64_t tap = 0; tap < taps.count; ++tap) {
    const auto row = [&]<class Table>(const Table& table) {
      return Table(table.begin() + (tap * stretch.output),
                   table.begin() + ((tap + 1) * stretch.output));
    };
    const Tensor weights = builder.constant(x.dtype(), {stretch.output}, row(taps.weights));
    const Tensor term = take(x, row(taps.cells), axis) * along(weights, axis, x.rank());
    sum = sum ? sum + term : term;
  }
  return sum;
}

Tensor extrapolate(Tensor y, const Stretch& stretch, const Method& method) {
  std::vector<double> is_outside(stretch.output);
  for (int64_t cell = 0; cell < stretch.output; ++cell) {
    const double position = source_of<float>(cell, stretch, method.coordinates);
    is_outside[cell] = position < 0 || position > static_cast<double>(stretch.input - 1) ? 1 : 0;
  }
  const Tensor mask = y.builder().constant(DType::boolean, {stretch.output}, is_outside);
  return select(along(mask, stretch.axis, y.rank()), method.extrapolation_value, y);
}

// The standard does not say how interpolated integers are rounded. ONNX Runtime truncates plain
// linear ones. The nudge keeps a rounding error from taking 1 off a flat region.
Tensor to_whole_numbers(Tensor y, const Method& method) {
  constexpr double kNudge = 1.0 / 2048;
  if (method.mode != "linear" || method.antialiases) return round(y);
  return select(y < 0, y - kNudge, y + kNudge);
}

Tensor resize(Tensor x, std::vector<Stretch> stretches, const Method& method) {
  std::erase_if(stretches, [](const Stretch& stretch) {
    return stretch.output == stretch.input && stretch.scale == 1 && stretch.roi_start == 0 &&
           stretch.roi_end == 1;
  });
  // Shrinking first keeps the steps between small.
  std::ranges::sort(stretches, {},
                    [](const Stretch& each) { return std::pair(each.scale, each.axis); });
  const bool interpolates = method.mode != "nearest" && !stretches.empty();
  const bool rounds = interpolates && !is_float(x.dtype());
  Tensor y = interpolates ? widen(x) : x;
  if (rounds) y = cast(x, bit_width(x.dtype()) == 8 ? DType::f32 : DType::f64);
  for (const Stretch& stretch : stretches) {
    x.builder().plan_table(stretch.output);
    if (stretch.output == 0) {
      y = slice(y, stretch.axis, 0, 0);
      continue;
    }
    require(stretch.input > 0, "an empty axis cannot be resized to ", stretch.output);
    y = interpolates ? interpolate(y, stretch, method) : pick_nearest(y, stretch, method);
  }
  if (method.coordinates == "tf_crop_and_resize") {
    for (const Stretch& stretch : stretches) y = extrapolate(y, stretch, method);
  }
  return cast(rounds ? to_whole_numbers(y, method) : y, x.dtype());
}

int64_t to_length(double length) {
  if (length > kMaxTableEntries)
    throw unsupported("an axis of ", length, " cells is past the limit of ", kMaxTableEntries);
  return static_cast<int64_t>(length);
}

std::vector<Stretch> by_scales(Tensor x, const Dims& axes, const std::vector<double>& scales) {
  require(scales.size() == axes.size(), "the scales ", scales, " do not fit ", axes.size(),
          " axes");
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    require(scales[i] > 0 && std::isfinite(scales[i]), "a scale is ", scales[i]);
    const int64_t input = x.dim(axes[i]);
    const double exact = static_cast<float>(input) * static_cast<float>(scales[i]);
    stretches.push_back({axes[i], input, to_length(exact), scales[i], exact});
  }
  return stretches;
}

std::vector<Stretch> by_sizes(Tensor x, const Dims& axes, const Dims& sizes,
                              std::string_view policy) {
  require(sizes.size() == axes.size(), "the sizes ", sizes, " do not fit ", axes.size(), " axes");
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t input = x.dim(axes[i]);
    const auto output = static_cast<double>(Extent(sizes[i]).number());
    const double scale = input == 0 ? 1 : output / static_cast<double>(input);
    stretches.push_back({axes[i], input, to_length(output), scale, output});
  }
  if (policy == "stretch" || stretches.empty()) return stretches;

  const auto [least, most] = std::ranges::minmax(stretches, {}, &Stretch::scale);
  for (Stretch& stretch : stretches) {
    stretch.scale = policy == "not_larger" ? least.scale : most.scale;
    stretch.exact_output = stretch.scale * static_cast<double>(stretch.input);
    stretch.output = to_length(stretch.exact_output + 0.5);
  }
  return stretches;
}

// An axis whose input or output is open. Its tables are computed in each run.
class OpenStretch {
 public:
  OpenStretch(Tensor x, int64_t axis, Extent output, std::optional<double> scale,
              const Method& method)
      : x_(x), axis_(axis), output_(output), scale_(scale), method_(method) {
    const bool is_plain = !method.antialiases && !method.excludes_outside &&
                          method.coordinates != "tf_crop_and_resize" &&
                          method.coordinates != "half_pixel_symmetric" &&
                          (method.mode == "nearest" || is_float(x.dtype()));
    if (!is_plain) {
      throw unsupported("this kind of resizing cannot take the open dimension '",
                        x.extent(axis).is_number() ? output : x.extent(axis), "'");
    }
  }

  Tensor apply() const { return method_.mode == "nearest" ? pick_nearest() : interpolate(); }

 private:
  Tensor real(Extent extent) const { return cast(x_.builder().number(extent), DType::f32); }

  Tensor scale() const {
    return scale_ ? x_.builder().scalar(DType::f32, *scale_)
                  : real(output_) / real(x_.extent(axis_));
  }

  Tensor sources() const {
    const Tensor cells = cast(x_.builder().iota(output_), DType::f32);
    const std::string_view coordinates = method_.coordinates;
    if (coordinates == "asymmetric") return cells / scale();
    if (coordinates == "tf_half_pixel_for_nn") return (cells + 0.5) / scale();
    const Tensor input = real(x_.extent(axis_));
    const Tensor source = coordinates == "align_corners" ? cells * (input - 1) / (real(output_) - 1)
                                                         : (cells + 0.5) / scale() - 0.5;
    return coordinates == "half_pixel" ? source : select(real(output_) > 1, source, 0);
  }

  Tensor read(Tensor cells) const {
    const Tensor last = x_.builder().number(x_.extent(axis_)) - 1;
    return gather(widen(x_), clamp(cast(cells, DType::i64), 0, last), axis_);
  }

  Tensor pick_nearest() const {
    const std::string_view rounding = method_.rounding;
    const bool keeps_cells_whole =
        method_.coordinates == "asymmetric"
            ? rounding == "floor" || rounding == "legacy"
            : method_.coordinates == "half_pixel" && rounding.starts_with("round");
    for (const int64_t times : {2, 4, 8}) {
      if (keeps_cells_whole && output_ == x_.extent(axis_) * times &&
          scale_.value_or(times) == times)
        return repeat_each(x_, axis_, times);
    }
    const Tensor at = sources();
    const Tensor cells = rounding == "round_prefer_floor"  ? unary("ceil", at - 0.5)
                         : rounding == "round_prefer_ceil" ? floor(at + 0.5)
                         : rounding == "ceil" || (rounding == "legacy" && scale_ < 1)
                             ? unary("ceil", at)
                             : floor(at);
    return cast(read(cells), x_.dtype());
  }

  Tensor interpolate() const {
    const Tensor at = sources();
    const Tensor first = floor(at);
    const int reach = method_.mode == "linear" ? 1 : 2;
    Tensor sum;
    for (int tap = 1 - reach; tap <= reach; ++tap) {
      const Tensor distance = abs(at - (first + tap));
      const Tensor weights = reach == 1 ? 1 - distance
                             : tap == 0 || tap == 1
                                 ? cubic_near(distance, method_.cubic_coefficient)
                                 : cubic_far(distance, method_.cubic_coefficient);
      const Tensor seen = read(first + tap);
      const Tensor term = seen * along(cast(weights, seen.dtype()), axis_, x_.rank());
      sum = sum ? sum + term : term;
    }
    return cast(sum, x_.dtype());
  }

  Tensor x_;
  int64_t axis_;
  Extent output_;
  std::optional<double> scale_;
  const Method& method_;
};

// These two resize the axes that are open, and leave the others in the lists.
Tensor scale_open_axes(Op& op, Tensor x, Dims& axes, std::vector<double>& scales,
                       const Method& method) {
  for (size_t i = axes.size(); axes.size() == scales.size() && i-- > 0;) {
    const Extent input = x.extent(axes[i]);
    if (input.is_number() || !(scales[i] > 0)) continue;
    if (scales[i] != 1 || method.coordinates == "tf_crop_and_resize") {
      const Tensor length =
          cast(cast(op.builder().number(input), DType::f32) * scales[i], DType::i64);
      x = OpenStretch(x, axes[i], op.sizes_of(length)[0], scales[i], method).apply();
    }
    axes.erase(axes.begin() + i);
    scales.erase(scales.begin() + i);
  }
  return x;
}

Tensor size_open_axes(Tensor x, Dims& axes, Shape& sizes, const Method& method) {
  for (size_t i = axes.size(); axes.size() == sizes.size() && i-- > 0;) {
    const Extent input = x.extent(axes[i]);
    if (input.is_number() && sizes[i].is_number()) continue;
    if (sizes[i] != input || method.coordinates == "tf_crop_and_resize")
      x = OpenStretch(x, axes[i], sizes[i], std::nullopt, method).apply();
    axes.erase(axes.begin() + i);
    sizes.erase(sizes.begin() + i);
  }
  return x;
}

Tensor lower_upsample(Op& op) {
  const Tensor x = op.input(0);
  std::vector<double> scales;
  if (op.opset() < 7) {
    scales = {1, 1, op.get_float("height_scale"), op.get_float("width_scale")};
  } else {
    scales = op.opset() < 9 ? op.get_floats("scales") : op.known_floats(1);
  }
  const bool is_nearest = op.get_choice("mode", {"nearest", "linear", "bilinear"}) == "nearest";
  const Method method{.mode = is_nearest ? "nearest" : "linear"};
  Dims axes = axis_range(0, x.rank());
  const Tensor y = scale_open_axes(op, x, axes, scales, method);
  return resize(y, by_scales(y, axes, scales), method);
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

void crop(std::vector<Stretch>& stretches, const std::vector<double>& roi) {
  constexpr double kFarthest = 1e9;  // Keeps every position finite.
  require(roi.size() == 2 * stretches.size() &&
              std::ranges::all_of(roi, [](double edge) { return std::abs(edge) < kFarthest; }),
          "the region ", roi, " does not fit ", stretches.size(), " axes");
  for (size_t i = 0; i < stretches.size(); ++i) {
    stretches[i].roi_start = roi[i];
    stretches[i].roi_end = roi[stretches.size() + i];
  }
}

Tensor lower_resize(Op& op) {
  if (op.opset() < 11) return lower_upsample(op);
  Tensor x = op.input(0);
  const Method method = read_method(op);
  Dims axes = normalize_axes(op.get_ints("axes", axis_range(0, x.rank())), x.rank());
  const std::string_view policy =
      op.get_choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const auto is_given = [&](size_t index) {
    return op.has_input(index) && op.input(index).element_count() > 0;
  };
  require(is_given(2) != is_given(3), "it needs either scales or sizes");
  std::vector<Stretch> stretches;
  if (is_given(2)) {
    std::vector<double> scales = op.known_floats(2);
    x = scale_open_axes(op, x, axes, scales, method);
    stretches = by_scales(x, axes, scales);
  } else {
    Shape sizes = op.sizes(3);
    if (policy == "stretch") x = size_open_axes(x, axes, sizes, method);
    stretches = by_sizes(x, axes, to_dims(sizes), policy);
  }
  if (method.coordinates == "tf_crop_and_resize") crop(stretches, op.known_floats(1));
  return resize(x, stretches, method);
}

}  // namespace

Operators resize_operators() {
  return {
      {"Resize", 10, lower_resize},
      {"Upsample", 1, lower_upsample},
  };
}

}  // namespace graft::onnx
