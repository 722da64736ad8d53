#include "operators/operators.hpp"
#include "operators/window.hpp"

namespace graft::onnx {
namespace {

Tensor lower_conv(Op& op) { return convolve(op, op.input(0), op.input(1), op.optional_input(2)); }

// Each input cell's products with the weights, added up where they fall.
Tensor spread_columns(Tensor x, Tensor weights, Extent groups, Window window) {
  const Extent images = x.extent(0);
  const Extent channels = divide_evenly(weights.extent(0), groups, "channels");
  const Extent cells = product(window.size);
  const Extent places = product(window.extents);
  const Tensor columns =
      matmul(transpose_matrices(reshape(weights, {groups, channels, weights.extent(1) * cells})),
             reshape(x, {images, groups, channels, places}));
  for (size_t axis = 0; axis < window.rank(); ++axis)
    window.extents[axis] =
        (((window.input(axis) - 1) * window.strides[axis]) + window.span(axis)).extent();
  return window.fold(reshape(columns, {images, groups * weights.extent(1), cells, places}));
}

// Too few filters fill no vector, as in the overlap-add of a vocoder.
bool suits_phases(Tensor weights, const Window& window) {
  constexpr int64_t kMostFilters = 4;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (window.dilations[axis] != 1 || weights.dim(axis + 2) % window.strides[axis] != 0)
      return false;
  }
  return weights.dim(1) <= kMostFilters && element_count(window.strides) >= kMostFilters &&
         weights.element_count() > 0;
}

// A convolution with a filter for each cell between one stride and the next.
Tensor spread_by_phases(Tensor x, Tensor weights, const Window& window) {
  const auto rank = static_cast<int64_t>(window.rank());
  const Extent filters = weights.extent(1);
  Shape split = subshape(weights.shape(), 0, 2);
  Shape taps;
  Dims pads;
  for (int64_t axis = 0; axis < rank; ++axis) {
    taps.emplace_back(weights.dim(axis + 2) / window.strides[axis]);
    pads.push_back(taps.back().number() - 1);
    split = split + Shape{taps.back(), window.strides[axis]};
  }
  // To [filters, phases..., channels, taps...], and from [images, filters, phases..., cells...].
  Dims to_filters(2 * rank + 2, 0);
  to_filters[0] = 1;
  Dims to_image{0, 1};
  Tensor parts = reshape(weights, split);
  for (int64_t axis = 0; axis < rank; ++axis) {
    parts = flip(parts, 2 + 2 * axis);
    to_filters[1 + axis] = 3 + 2 * axis;
    to_filters[rank + 2 + axis] = 2 + 2 * axis;
    to_image.insert(to_image.end(), {2 + rank + axis, 2 + axis});
  }
  const Shape phases = to_shape(window.strides);
  parts = reshape(transpose(parts, to_filters),
                  Shape{filters * product(phases), weights.extent(0)} + taps);
  const Tensor y =
      x.builder().add("conv", {x, parts}, {{"pads_before", pads}, {"pads_after", pads}});
  const Shape cells = subshape(y.shape(), 2);
  Shape image{x.extent(0), filters};
  for (int64_t axis = 0; axis < rank; ++axis) image.push_back(cells[axis] * phases[axis]);
  return reshape(transpose(reshape(y, Shape{x.extent(0), filters} + phases + cells), to_image),
                 image);
}

Tensor lower_conv_transpose(Op& op) {
  const Tensor weights = op.input(1);
  Tensor x = op.input(0);
  Window window = read_convolution_window(op, x, weights);
  if (!is_static({x.extent(1), weights.extent(0)}))
    x = conform(x, with_extent(x.shape(), 1, weights.extent(0)));
  const size_t rank = window.rank();
  const std::string_view auto_pad = read_auto_pad(op);
  const Shape extra = to_shape(op.get_ints("output_padding", Dims(rank, 0)));
  Shape asked = to_shape(op.get_ints("output_shape", {}));
  if (asked.size() == rank + 2) asked = subshape(asked, 2);
  require(extra.size() == rank && (asked.empty() || asked.size() == rank),
          "output_padding and output_shape need ", rank, " entries");

  for (size_t axis = 0; axis < rank; ++axis) {
    if (!asked.empty() || auto_pad != "NOTSET") {
      // What lies beyond `input * stride` cells.
      Integer surplus = Integer(extra[axis]) + window.span(axis) - window.strides[axis];
      if (!asked.empty()) {
        surplus = surplus + (window.input(axis) * window.strides[axis]) - Integer(asked[axis]);
      } else if (auto_pad == "VALID") {
        surplus = 0;
      }
      window.share_padding(axis, Integer::max(surplus, 0), auto_pad);
      // An output that is larger than the input can fill grows at the end.
      window.pads_after[axis] = window.pads_after[axis] + Integer::min(surplus, 0);
    }
    window.pads_after[axis] = window.pads_after[axis] - Integer(extra[axis]);
  }

  const int64_t groups = op.get_int("group", 1);
  const Tensor bias = op.optional_input(2);
  const auto spread = [&](Tensor addend) {
    return op.builder().add("conv_transpose", {x, weights, addend},
                            window.attributes({{"groups", groups}}));
  };
  const bool suits_op = window.suits_ops() && is_static(weights.shape());
  const bool takes_phases =
      suits_op && groups == 1 && !op.avoids_control_flow() && suits_phases(weights, window);
  if (suits_op && !takes_phases && window.has_fixed_pads()) return spread(bias);
  const auto as_growth = [&](Integers& pads) {
    Integers growth = for_all_axes(std::exchange(pads, Integers(rank)));
    for (Integer& amount : growth) amount = amount * -1;
    return growth;
  };
  const Integers before = as_growth(window.pads_before);
  const Integers after = as_growth(window.pads_after);
  Tensor y = pad_or_crop(takes_phases ? spread_by_phases(x, weights, window)
                         : suits_op   ? spread({})
                                      : spread_columns(x, weights, groups, window),
                         0, before, after);
  if (!asked.empty()) y = conform(y, subshape(y.shape(), 0, 2) + asked);
  return bias ? y + along(bias, 1, y.rank()) : y;
}

Tensor lower_col2im(Op& op) {
  const Tensor columns = op.input(0);
  require_rank(columns, 3, "the input");
  const Window window = Window::read(op, op.sizes(1), op.sizes(2));
  require(window.rank() > 0, "the image has no axis");
  const Extent block = product(window.size);
  const Extent places = product(window.output(op.builder()));
  op.builder().require_equal(places, columns.extent(2),
                             "the image and the input differ in their blocks");
  const Extent channels = divide_evenly(columns.extent(1), Extent::max(block, 1), "rows");
  return window.fold(reshape(columns, {columns.extent(0), channels, block, places}));
}

Objects lower_causal_conv_with_state(Op& op) {
  const Tensor weights = op.input(1);
  require_rank(op.input(0), 3, "the input");
  const Tensor x =
      with_shape(op.input(0), with_extent(op.input(0).shape(), 1, weights.extent(0)), "the input");
  const Extent dilation = op.get_int("dilation", 1);
  const Extent remembered = (weights.extent(2) - 1) * dilation;
  const Tensor past =
      with_shape(op.optional_input(3), with_extent(x.shape(), 2, remembered), "the past state");
  const Tensor history = past ? join({past, x}, 2) : pad_axis(x, 2, remembered, 0, 0);
  Tensor y = x;
  if (!is_static(weights.shape())) {
    const Tensor taps = unsqueeze(op.builder().iota(weights.extent(2)), 1) * dilation.number();
    const Tensor cells = gather(history, taps + op.builder().iota(x.extent(2)), 2);
    y = squeeze(
        reduce("sum", widen(cells) * widen(reshape(weights, {x.extent(1), weights.extent(2), 1})),
               {2}),
        2);
    y = cast(op.has_input(2) ? y + widen(reshape(op.input(2), {x.extent(1), 1})) : y, x.dtype());
  } else if (x.extent(2) != 0) {
    y = op.builder().add("conv", {history, weights, op.optional_input(2)},
                         {{"groups", x.dim(1)}, {"dilations", Dims{dilation.number()}}});
  }
  if (op.get_choice("activation", {"none", "silu", "swish"}) != "none") y = unary("silu", y);
  return {y, slice(history, 2, x.extent(2), remembered)};
}

}  // namespace

Operators convolution_operators() {
  return {
      {"CausalConvWithState", 27, lower_causal_conv_with_state},
      {"Col2Im", 18, lower_col2im},
      {"Conv", 1, lower_conv},
      {"ConvTranspose", 1, lower_conv_transpose},
  };
}

}  // namespace graft::onnx
