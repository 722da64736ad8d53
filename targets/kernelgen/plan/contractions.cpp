#include "kernelgen/plan/contractions.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "kernelgen/plan/copies.hpp"
#include "kernelgen/plan/regions.hpp"
#include "kernelgen/plan/tasks.hpp"

namespace graft::kernelgen {
namespace {

// Splits `axis` into [groups, the rest].
Tensor split_groups(const Tensor& tensor, int64_t axis, int64_t groups) {
  Tensor split = tensor.unsqueezed(axis);
  split.dims[axis] = groups;
  split.dims[axis + 1] = tensor.dims[axis] / groups;
  split.strides[axis] = split.dims[axis + 1] * tensor.strides[axis];
  return split;
}

// [images, channels, spatial...] as [groups, images, spatial..., channels of the group].
Tensor by_group(const Tensor& tensor, int64_t groups) {
  Axes order = with_innermost(axis_range(0, tensor.rank() + 1), 2);
  std::swap(order[0], order[1]);
  return split_groups(tensor, 1, groups).transposed(order);
}

Factors factors_of(const Plan& plan, const Tensor& left, const Tensor& right, const Size& columns) {
  const auto fits_f16 = [](double weight) { return std::abs(weight) <= 65504; };
  return {.left = left.dtype,
          .right = narrowest_weights(plan, right),
          .is_right_constant = plan.buffers.constant_data(right) != nullptr,
          .columns = columns,
          .fits_f16 = plan.machine().multiplies_f16 && plan.buffers.all_elements(right, fits_f16)};
}

// Pads the spatial axes, and the channels to whole groups. Few channels keep their layout: a
// product reads them one by one anyway.
Tensor padded_input(Plan& plan, const Tensor& x, Sizes before, Sizes after, const Packing& packing,
                    const std::optional<Tensor>& fill = {}) {
  before.insert(before.begin(), 2, 0);
  after.insert(after.begin(), {0, round_up(x.dims[1], packing.depth_group) - x.dims[1]});
  const bool has_few_channels =
      packing.depth_group == 1 && x.dims[1].number() < plan.machine().lanes(DType::f32) &&
      (x.is_contiguous_along(1) || decide(plan, "layout", {"as-it-is", "channels-last"}) == 0);
  Axes layout = has_few_channels ? x.layout() : channels_last(x.rank());
  if (x.rank() > 3) {
    // With rows outside of channels, each thread copies the rows that it is about to read.
    std::erase_if(layout, [](int64_t axis) { return axis == 0 || axis == 2; });
    layout.insert(layout.begin(), {0, 2});
  }
  const Tensor padded = with_padding(plan, x, before, after, layout, packing.stored, fill);
  if (!has_few_channels) return contiguous_along(plan, padded, 1, packing.stored);
  return padded.dtype == packing.stored ? padded
                                        : with_layout(plan, padded, layout, packing.stored);
}

// All that is read has to lie inside `x`, whatever `window.pads_before` are. The weights are
// [groups, channels of the group, taps..., filters of the group].
Contraction product_of_windows(const Tensor& x, const Window& window, const Tensor& weights,
                               const std::optional<Tensor>& bias, const Epilogue& epilogue,
                               const Multiplier& multiplier) {
  const int64_t groups = weights.dims[0].number();
  Tensor windows = by_group(x, groups);
  for (size_t i = 0; i < window.taps.size(); ++i) {
    const Size stride = x.strides[2 + i];
    windows.offset += -window.pads_before[i] * stride;
    windows.dims[2 + i] = epilogue.output().dims[2 + i];
    windows.strides[2 + i] = window.strides[i] * stride;
    windows.dims.push_back(window.taps[i]);
    windows.strides.push_back(window.dilations[i] * stride);
  }
  return {
      .name = concat("conv ", shape_name(sizes_of(window.taps))),
      .batch_rank = 1,
      .left = windows,
      .right = weights,
      .bias = bias ? std::optional(split_groups(*bias, 0, groups)) : std::nullopt,
      .epilogue = epilogue.viewed([&](const Tensor& tensor) { return by_group(tensor, groups); }),
      .multiplier = multiplier};
}

// Of the axes that have padding, for the left operand of `product_of_windows` on an image without.
std::vector<Border> borders_of(const Tensor& windows, const Tensor& image, const Window& window,
                               const Sizes& after) {
  std::vector<Border> borders;
  const size_t axes = window.taps.size();
  for (size_t i = 0; i < axes; ++i) {
    if (window.pads_before[i] == 0 && after[i] == 0) continue;
    Tensor cells{.dims = windows.dims,
                 .strides = Sizes(windows.dims.size()),
                 .offset = -window.pads_before[i]};
    cells.strides[2 + i] = window.strides[i];
    cells.strides[cells.strides.size() - axes + i] = window.dilations[i];
    borders.push_back({cells, {image.dims[2 + i], image.strides[2 + i]}});
  }
  return borders;
}

// Along one axis of a transposed convolution, the output cells `first`, `first` + stride, ... all
// use the same taps, and are a plain convolution of the input with those.
struct Phase {
  int64_t first;
  Size cells;
  int64_t first_tap;
  int64_t tap_step;
  int64_t taps;
  int64_t first_source;  // The input cell under the first tap for the first cell.
  int64_t source_step;   // From tap to tap; negative.
};

// Only those that a tap reaches, which are no more than the taps however long the stride is.
std::vector<Phase> phases_along(const Window& window, size_t axis, const Size& extent) {
  const int64_t stride = window.strides[axis];
  const int64_t dilation = window.dilations[axis];
  const int64_t common = std::gcd(stride, dilation);
  const int64_t tap_step = stride / common;
  std::vector<Phase> phases;
  for (int64_t tap = 0; tap < std::min(tap_step, window.taps[axis]); ++tap) {
    const int64_t cell = (tap * dilation) - window.pads_before[axis];
    const int64_t first = ((cell % stride) + stride) % stride;
    if (first >= extent.highest()) continue;
    phases.push_back({first, ceil_div(larger(extent - first, 0), stride), tap, tap_step,
                      ceil_div(window.taps[axis] - tap, tap_step), (first - cell) / stride,
                      -dilation / common});
  }
  return phases;
}

// Empty if all taps are to be taken.
std::vector<Range> taps_worth_skipping(const Plan& plan, const Convolution& convolution) {
  const std::vector<Range> ranges =
      live_taps(convolution.window, convolution.input.dims, convolution.epilogue.output().dims);
  const bool are_all_live = std::ranges::equal(ranges, convolution.window.taps, {}, &Range::count,
                                               [](int64_t taps) { return Size(taps); });
  return are_all_live || !may_skip_taps(plan, convolution.weights, convolution.fill)
             ? std::vector<Range>()
             : ranges;
}

// The cost model's, unless the tuner has found a faster one.
Multiplier decide_multiplier(Plan& plan, const Factors& factors) {
  const std::vector<Multiplier> all = multipliers_for(plan.machine(), factors);
  std::vector<std::string> labels;
  for (const Multiplier& multiplier : all) {
    std::string& label = labels.emplace_back(to_string(multiplier));
    std::ranges::replace_if(label, [](char c) { return c == ' ' || c == '*'; }, '-');
  }
  return all[decide(plan, "multiplier", labels)];
}

Multiplier multiplier_of(Plan& plan, const Convolution& convolution) {
  const Sizes& shape = convolution.weights.dims;
  Factors factors =
      factors_of(plan, convolution.input, convolution.weights, shape[0] / convolution.groups);
  if (convolution.groups > 1) factors.fixed_run = shape[1].number();
  return decide_multiplier(plan, factors);
}

// [groups, channels of the group, taps..., filters of the group]
Tensor filters_by_group(Plan& plan, const Convolution& convolution, const Packing& packing) {
  const Tensor whole =
      in_whole_groups(plan, convolution.weights, 1, packing.depth_group, packing.stored);
  return split_groups(whole, 0, convolution.groups)
      .transposed(with_innermost(axis_range(0, whole.rank() + 1), 1));
}

// Weights that nearly fill the cache are all gone by their next use, if each use goes through them
// in one order. So in a row of products with the same weights, such as a recurrent layer's steps,
// every other one takes each thread's share backwards.
int64_t panels_to_reverse(const Plan& plan, const Product& product) {
  const Machine& machine = plan.machine();
  const Size panels = product.columns().tiles();
  if (!machine.family().has_own_caches || !panels.is_fixed() || !product.batch().is_fixed() ||
      2 * product.panels.bytes().typical() < machine.threads * machine.l2_bytes)
    return 1;
  for (const KernelPlan& kernel : plan.kernels() | std::views::reverse) {
    const auto* before = std::get_if<Product>(&kernel.schedule);
    if (!before) continue;
    if (before->panels.buffer != product.panels.buffer || before->reversed_panels > 1) return 1;
    return std::gcd(panels.number(),
                    ceil_div(panels.number() * product.batch().number(), machine.threads));
  }
  return 1;
}

}  // namespace

void plan_matmul(Plan& plan, const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias,
                 const Epilogue& epilogue) {
  const Multiplier multiplier = decide_multiplier(plan, factors_of(plan, a, b, b.dims.back()));
  const auto [stored, group] = multiplier.left;
  Tensor left = in_whole_groups(plan, a, a.rank() - 1, group, stored);
  if (stored != left.dtype || group > 1) left = contiguous_along(plan, left, a.rank() - 1, stored);
  const Sizes& dims = epilogue.output().dims;
  const int64_t row_axis = std::ssize(dims) - 2;
  const auto with_batch = [&](const Tensor& matrix) {
    Sizes full = dims;
    std::copy_n(matrix.dims.end() - 2, 2, full.end() - 2);
    return matrix.broadcast(full);
  };
  const Tensor right =
      with_batch(in_whole_groups(plan, b, b.rank() - 2, group, multiplier.right.stored));
  // Leading axes along which the right matrix stays the same are just more rows.
  Axes right_order;
  Axes rows;
  for (int64_t axis = 0; axis < row_axis; ++axis)
    (right.strides[axis] != 0 ? right_order : rows).push_back(axis);
  Axes order = right_order;
  order.insert(order.end(), rows.begin(), rows.end());
  order.insert(order.end(), {row_axis, row_axis + 1});
  const auto batch_rank = std::ssize(right_order);
  Sizes bias_dims = pick(dims, right_order);
  bias_dims.push_back(dims.back());
  right_order.insert(right_order.end(), {row_axis, row_axis + 1});

  const Contraction product{
      .name = "matmul",
      .batch_rank = batch_rank,
      .left = with_batch(left).transposed(order),
      .right = right.transposed(right_order),
      .bias = bias ? std::optional(bias->broadcast(bias_dims)) : std::nullopt,
      .epilogue = epilogue.viewed([&](const Tensor& tensor) { return tensor.transposed(order); }),
      .multiplier = multiplier};
  Product planned = plan_product(plan, product);
  planned.reversed_panels = panels_to_reverse(plan, planned);
  plan.add(std::move(planned));
}

std::vector<Range> live_taps(const Window& window, const Sizes& input, const Sizes& output) {
  std::vector<Range> ranges;
  for (size_t i = 0; i < window.taps.size(); ++i) {
    const int64_t before = window.pads_before[i];
    const Size short_of_image =
        larger(before - (larger(output[2 + i], 1) - 1) * window.strides[i], 0);
    const Size first = smaller(ceil_div(short_of_image, window.dilations[i]), window.taps[i]);
    const Size end = smaller(ceil_div(input[2 + i] + before, window.dilations[i]), window.taps[i]);
    const bool is_padded = before > 0 || window.pads_after[i] > 0;
    ranges.push_back(is_padded ? Range{first, larger(end - first, 0)} : Range{0, window.taps[i]});
  }
  return ranges;
}

Contraction direct_convolution(Plan& plan, const Convolution& convolution,
                               const std::optional<Tensor>& input_scale) {
  Window window = convolution.window;
  Sizes after;
  for (size_t i = 0; i < window.taps.size(); ++i) {
    const Size reach = (convolution.epilogue.output().dims[2 + i] - 1) * window.strides[i] +
                       (window.taps[i] - 1) * window.dilations[i] + 1;
    const Size beyond = reach - window.pads_before[i] - convolution.input.dims[2 + i];
    after.emplace_back(beyond.is_fixed() ? std::max<int64_t>(0, beyond.number())
                                         : window.pads_after[i]);
  }
  // A GPU's threads read few cells each, and so can pad and scale them on the way.
  const bool works_on_load = plan.machine().family().has_thread_per_item;
  // Scaled weights are no longer narrow.
  const Multiplier multiplier = input_scale && !works_on_load
                                    ? widening_multiplier(DType::f32, DType::f32)
                                    : multiplier_of(plan, convolution);
  const bool has_borders = works_on_load && convolution.input.count() != 0 &&
                           convolution.input.dims[1] % multiplier.left.depth_group == 0;
  const Sizes none(after.size(), 0);
  const Tensor x =
      padded_input(plan, convolution.input, has_borders ? none : sizes_of(window.pads_before),
                   has_borders ? none : after, multiplier.left, convolution.fill);
  window.pads_before.assign(window.taps.size(), 0);
  const Tensor weights = filters_by_group(plan, convolution, multiplier.right);
  Contraction product =
      product_of_windows(x, window, weights, convolution.bias, convolution.epilogue, multiplier);
  product.live_taps = taps_worth_skipping(plan, convolution);
  if (has_borders)
    product.left_work = {borders_of(product.left, x, convolution.window, after), convolution.fill};
  if (input_scale && works_on_load) {
    Tensor scale = by_group(input_scale->broadcast(x.dims), convolution.groups);
    scale.dims = product.left.dims;
    scale.strides.resize(scale.dims.size());
    product.left_work.scale = scale;
  } else if (input_scale) {
    // Each image has weights of its own now, so images become part of the batch.
    product = product.with_longer_batch();
    Axes groups_first = axis_range(0, x.rank() + 1);
    std::swap(groups_first[0], groups_first[1]);
    product.depth_scale =
        split_groups(*input_scale, 1, convolution.groups).transposed(groups_first);
  }
  return product;
}

// A padded tap is zero only while its weight is finite. With few channels, the loops over the taps
// are unrolled. A multiplier that flips its bytes has all taps in its bias.
bool may_skip_taps(const Plan& plan, const Tensor& weights, const std::optional<Tensor>& fill) {
  constexpr int64_t kLeastChannels = 32;
  const Machine& machine = plan.machine();
  return machine.family().has_own_caches && !fill && weights.dims[1].number() >= kLeastChannels &&
         (is_float(weights.dtype) || machine.byte_dot != ByteDot::signed_only) &&
         plan.buffers.all_elements(weights, [](double weight) { return std::isfinite(weight); });
}

void plan_by_regions(Plan& plan, const Convolution& convolution) {
  const Multiplier multiplier = multiplier_of(plan, convolution);
  const Sizes none(convolution.window.taps.size(), 0);
  const Tensor x = padded_input(plan, convolution.input, none, none, multiplier.left);
  const Tensor weights = filters_by_group(plan, convolution, multiplier.right);
  std::optional<TileShape> shared_panels;
  for (const Region& region :
       regions_of(convolution.window, x.dims, convolution.epilogue.output().dims)) {
    Window window = convolution.window;
    Epilogue epilogue = convolution.epilogue;
    for (int64_t i = 0; i < std::ssize(region.cells); ++i) {
      const Range& cells = region.cells[i];
      window.pads_before[i] -= cells.first.number() * window.strides[i];
      epilogue = epilogue.viewed(
          [&](const Tensor& tensor) { return tensor.sliced(2 + i, cells.first, cells.count); });
    }
    Contraction part =
        product_of_windows(x, window, weights, convolution.bias, epilogue, multiplier);
    part.live_taps = region.taps;
    part.shared_panels = shared_panels;
    Product product = plan_product(plan, part);
    shared_panels = product.tile;
    plan.add(std::move(product));
  }
}

void plan_transposed_convolution(Plan& plan, const Convolution& convolution) {
  const Window& window = convolution.window;
  const size_t axes = window.taps.size();
  std::vector<std::vector<Phase>> phases;
  Dims before(axes);
  Sizes after(axes);
  int64_t combinations = 1;
  bool has_gaps = false;
  for (size_t i = 0; i < axes; ++i) {
    phases.push_back(phases_along(window, i, convolution.epilogue.output().dims[2 + i]));
    combinations *= std::ssize(phases[i]);
    has_gaps |= std::ssize(phases[i]) <
                std::min(window.strides[i], convolution.epilogue.output().dims[2 + i].highest());
    for (const Phase& phase : phases[i]) {
      before[i] = std::max(before[i], -(phase.first_source + (phase.taps - 1) * phase.source_step));
      after[i] = larger(after[i], phase.first_source + phase.cells - convolution.input.dims[2 + i]);
    }
  }
  Factors factors =
      factors_of(plan, convolution.input, convolution.weights, convolution.weights.dims[1]);
  factors.fixed_run = convolution.weights.dims[0].number() / convolution.groups;
  const Multiplier multiplier = decide_multiplier(plan, factors);
  const Tensor x = padded_input(plan, convolution.input, sizes_of(before), after, multiplier.left);
  const Tensor all_weights = split_groups(convolution.weights, 0, convolution.groups)
                                 .transposed(with_innermost(axis_range(0, x.rank() + 1), 2));

  if (has_gaps) {
    // Cells that no tap reaches get the bias alone. The others are written again below.
    const Window empty{Dims(axes, 0), Dims(axes, 1), Dims(axes, 1), Dims(axes, 0)};
    Tensor none = all_weights;
    for (size_t i = 0; i < axes; ++i) none = none.sliced(static_cast<int64_t>(2 + i), 0, 0);
    plan.add(plan_product(plan, product_of_windows(x, empty, none, convolution.bias,
                                                   convolution.epilogue, multiplier)));
  }
  for (int64_t combination = 0; combination < combinations; ++combination) {
    Window part;
    Tensor weights = all_weights;
    Epilogue epilogue = convolution.epilogue;
    int64_t rest = combination;
    for (size_t i = 0; i < axes; ++i) {
      const Phase& phase = phases[i][rest % phases[i].size()];
      rest /= std::ssize(phases[i]);
      const auto axis = static_cast<int64_t>(2 + i);
      part.taps.push_back(phase.taps);
      part.strides.push_back(1);
      part.dilations.push_back(phase.source_step);
      part.pads_before.push_back(-(before[i] + phase.first_source));
      weights = weights.sliced(axis, phase.first_tap, phase.taps, phase.tap_step);
      epilogue = epilogue.viewed([&](const Tensor& tensor) {
        return tensor.sliced(axis, phase.first, phase.cells, window.strides[i]);
      });
    }
    plan.add(plan_product(
        plan, product_of_windows(x, part, weights, convolution.bias, epilogue, multiplier)));
  }
}

}  // namespace graft::kernelgen
