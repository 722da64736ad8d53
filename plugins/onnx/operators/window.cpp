#include "operators/window.hpp"

namespace graft::onnx {
namespace {

// Far above any real window, and low enough that products of two cannot overflow.
constexpr int64_t kLargest = int64_t{1} << 30;

Dims checked(const Dims& values, std::string_view name, size_t count, int64_t least) {
  require(values.size() == count, name, " is ", values, ", and needs ", count, " entries");
  for (const int64_t value : values) {
    require(value >= least, name, " is ", values, ", and needs entries of at least ", least);
    if (value > kLargest) throw unsupported(name, " is ", values, ", past the limit of ", kLargest);
  }
  return values;
}

}  // namespace

Window Window::read(Op& op, const Shape& input, const Dims& size) {
  const size_t rank = input.size();
  const auto list = [&](std::string_view name, size_t count, int64_t least) {
    const Dims given = op.get_ints(name, {});
    return given.empty() ? Dims(count, least) : checked(given, name, count, least);
  };
  const Dims pads = list("pads", 2 * rank, 0);
  const auto middle = pads.begin() + std::ssize(input);
  if (is_static(input)) checked(to_dims(input), "the spatial shape", rank, 0);
  return {.extents = input,
          .size = checked(size, "the kernel's shape", rank, 1),
          .strides = list("strides", rank, 1),
          .dilations = list("dilations", rank, 1),
          .pads_before = {pads.begin(), middle},
          .pads_after = {middle, pads.end()}};
}

Dims Window::output() const {
  Dims counts;
  for (size_t axis = 0; axis < rank(); ++axis) {
    const int64_t padded = input(axis) + pads_before[axis] + pads_after[axis];
    require(padded >= span(axis), "a window that spans ", span(axis), " cells does not fit ",
            padded);
    counts.push_back(((padded - span(axis)) / strides[axis]) + 1);
  }
  return counts;
}

void Window::share_padding(size_t axis, int64_t total, std::string_view auto_pad) {
  const int64_t half = total / 2;
  pads_before[axis] = auto_pad == "SAME_UPPER" ? half : total - half;
  pads_after[axis] = total - pads_before[axis];
}

void Window::pad_as_asked(std::string_view auto_pad) {
  if (auto_pad == "NOTSET") return;
  for (size_t axis = 0; axis < rank(); ++axis) {
    share_padding(axis, auto_pad == "VALID" ? 0 : same_padding(axis).number(), auto_pad);
  }
}

Integer Window::same_padding(size_t axis) const {
  const Integer cells(extents[axis]);
  const Integer last_start = (Integer::ceil_div(cells, strides[axis]) - 1) * strides[axis];
  return span(axis) == 1 ? 0 : Integer::max(last_start + span(axis) - cells, 0);
}

Tensor Window::pad_as_asked(Tensor x, Operand value, std::string_view auto_pad) {
  for (size_t axis = 0; axis < rank() && auto_pad != "NOTSET"; ++axis) {
    const Integer total = auto_pad == "VALID" ? 0 : same_padding(axis);
    share_padding(axis, total.is_number() ? total.number() : 0, auto_pad);
    if (total.is_number()) continue;
    const Integer before =
        (auto_pad == "SAME_UPPER" ? Integer::floor_div : Integer::ceil_div)(total, 2);
    x = pad_axis(x, static_cast<int64_t>(axis) + 2, before.extent(), (total - before).extent(),
                 value);
  }
  return x;
}

Attributes Window::attributes(Attributes others) const {
  if (rank() > 3) throw unsupported("more than 3 spatial axes are not supported");
  others.emplace_back("strides", strides);
  others.emplace_back("dilations", dilations);
  others.emplace_back("pads_before", pads_before);
  others.emplace_back("pads_after", pads_after);
  return others;
}

Tensor Window::coordinates(Builder& builder, size_t axis) const {
  const int64_t spatial = std::ssize(size);
  const auto index = static_cast<int64_t>(axis);
  const Tensor cell = along(builder.iota(size[axis]), index, 2 * spatial);
  const Tensor place = along(builder.iota(output()[axis]), spatial + index, 2 * spatial);
  return cell * dilations[axis] + (place * strides[axis] - pads_before[axis]);
}

std::string_view read_auto_pad(Op& op) {
  // Some exporters write an empty string for the default.
  const std::string_view choice =
      op.get_choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""});
  return choice.empty() ? "NOTSET" : choice;
}

Shape spatial_shape(Tensor x) {
  require(x.rank() >= 3, "a tensor of shape ", x.shape(), " has no spatial axis");
  return subshape(x.shape(), 2);
}

Window read_convolution_window(Op& op, Tensor x, Tensor weights) {
  const Dims size = spatial_dims(weights);
  require(op.get_ints("kernel_shape", size) == size, "kernel_shape differs from the weights' ",
          size);
  return Window::read(op, spatial_shape(x), size);
}

Tensor convolve(Op& op, Tensor x, Tensor weights, Tensor bias) {
  Window window = read_convolution_window(op, x, weights);
  x = window.pad_as_asked(x, 0, read_auto_pad(op));
  if (!x.extent(1).is_number())
    x = conform(x, with_extent(x.shape(), 1, weights.extent(1) * op.get_int("group", 1)));
  return op.builder().add("conv", {x, weights, bias},
                          window.attributes({{"groups", op.get_int("group", 1)}}));
}

}  // namespace graft::onnx
