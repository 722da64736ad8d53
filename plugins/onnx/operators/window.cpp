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

Dims numbers_of(const Integers& integers) {
  Dims numbers;
  for (const Integer& integer : integers) numbers.push_back(integer.number());
  return numbers;
}

Shape padded_extents(const Window& window) {
  Shape extents;
  for (size_t axis = 0; axis < window.rank(); ++axis)
    extents.push_back(
        (window.input(axis) + window.pads_before[axis] + window.pads_after[axis]).extent());
  return extents;
}

// [cells of the window, places]: where each lies in the padded image.
Tensor padded_cells(Builder& builder, const Window& window) {
  const Shape padded = padded_extents(window);
  Tensor cells;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const Tensor coordinate =
        window.coordinates(builder, axis) + builder.number(window.pads_before[axis]);
    cells = cells ? cells * builder.number(padded[axis]) + coordinate : coordinate;
  }
  return as_matrix(cells, std::ssize(window.size));
}

}  // namespace

Window Window::read(Op& op, const Shape& input, const Shape& size) {
  const size_t rank = input.size();
  const auto list = [&](std::string_view name, size_t count, int64_t least) {
    const Dims given = op.get_ints(name, {});
    return given.empty() ? Dims(count, least) : checked(given, name, count, least);
  };
  const Dims pads = list("pads", 2 * rank, 0);
  const auto middle = pads.begin() + std::ssize(input);
  if (is_static(input)) checked(to_dims(input), "the spatial shape", rank, 0);
  if (is_static(size)) checked(to_dims(size), "the kernel's shape", rank, 1);
  require(size.size() == rank, "the kernel's shape is ", size, ", and needs ", rank, " entries");
  return {.extents = input,
          .size = size,
          .strides = list("strides", rank, 1),
          .dilations = list("dilations", rank, 1),
          .pads_before = {pads.begin(), middle},
          .pads_after = {middle, pads.end()}};
}

Shape Window::output(Builder& builder) const {
  Shape counts = padded_extents(*this);
  for (size_t axis = 0; axis < rank(); ++axis) {
    builder.require_at_most(span(axis).extent(), counts[axis],
                            concat("a window that spans ", span(axis), " cells does not fit"));
    counts[axis] =
        (Integer::floor_div(Integer(counts[axis]) - span(axis), strides[axis]) + 1).extent();
  }
  return counts;
}

void Window::share_padding(size_t axis, const Integer& total, std::string_view auto_pad) {
  pads_before[axis] = (auto_pad == "SAME_UPPER" ? Integer::floor_div : Integer::ceil_div)(total, 2);
  pads_after[axis] = total - pads_before[axis];
}

void Window::pad_as_asked(std::string_view auto_pad) {
  for (size_t axis = 0; axis < rank() && auto_pad != "NOTSET"; ++axis) {
    const Integer last_start = (Integer::ceil_div(input(axis), strides[axis]) - 1) * strides[axis];
    const bool needs_none = auto_pad == "VALID" || span(axis).is(1);
    share_padding(axis, needs_none ? 0 : Integer::max(last_start + span(axis) - input(axis), 0),
                  auto_pad);
  }
}

bool Window::has_fixed_pads() const {
  return std::ranges::all_of(pads_before, &Integer::is_number) &&
         std::ranges::all_of(pads_after, &Integer::is_number);
}

Tensor Window::take_pads(Tensor x, Operand value) {
  x = pad(x, value, to_extents(for_all_axes(pads_before)), to_extents(for_all_axes(pads_after)));
  extents = spatial_shape(x);
  pads_before = pads_after = Integers(rank());
  return x;
}

Attributes Window::attributes(Attributes others) const {
  others.emplace_back("strides", strides);
  others.emplace_back("dilations", dilations);
  others.emplace_back("pads_before", numbers_of(pads_before));
  others.emplace_back("pads_after", numbers_of(pads_after));
  return others;
}

Tensor Window::coordinates(Builder& builder, size_t axis) const {
  const int64_t spatial = std::ssize(size);
  const auto index = static_cast<int64_t>(axis);
  const Tensor cell = along(builder.iota(size[axis]), index, 2 * spatial);
  const Tensor place = along(builder.iota(output(builder)[axis]), spatial + index, 2 * spatial);
  return cell * dilations[axis] + (place * strides[axis] - builder.number(pads_before[axis]));
}

Tensor Window::unfold(Tensor image, Operand padding) const {
  const Tensor padded = Window(*this).take_pads(image, padding);
  return gather(reshape(padded, {image.extent(0), image.extent(1), product(spatial_shape(padded))}),
                padded_cells(image.builder(), *this), 2);
}

Tensor Window::fold(Tensor columns) const {
  Builder& builder = columns.builder();
  const Shape padded = padded_extents(*this);
  const Tensor updates = transpose_matrices(as_matrix(columns, 2));
  const Tensor sums =
      scatter(builder.full(columns.dtype(), {product(padded), updates.extent(1)}, 0),
              flatten(padded_cells(builder, *this)), updates, "add");
  Tensor image = reshape(transpose_matrices(sums), subshape(columns.shape(), 0, 2) + padded);
  for (int64_t axis = 0; axis < std::ssize(padded); ++axis)
    image = slice(image, axis + 2, pads_before[axis].extent(), extents[axis]);
  return image;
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

Integers for_all_axes(Integers amounts) {
  amounts.insert(amounts.begin(), 2, 0);
  return amounts;
}

Window read_convolution_window(Op& op, Tensor x, Tensor weights) {
  const Shape size = spatial_shape(weights);
  const Shape stated = op.has("kernel_shape") ? to_shape(op.get_ints("kernel_shape")) : size;
  require(stated.size() == size.size(), "kernel_shape differs from the weights' ", size);
  for (size_t axis = 0; axis < size.size(); ++axis)
    op.builder().require_equal(stated[axis], size[axis],
                               concat("kernel_shape differs from the weights' ", size));
  return Window::read(op, spatial_shape(x), size);
}

Tensor convolve(Op& op, Tensor x, Tensor weights, Tensor bias) {
  Window window = read_convolution_window(op, x, weights);
  window.pad_as_asked(read_auto_pad(op));
  const int64_t groups = op.get_int("group", 1);
  if (!is_static({x.extent(1), weights.extent(1)}))
    x = conform(x, with_extent(x.shape(), 1, weights.extent(1) * groups));
  if (!window.suits_ops() || !is_static(weights.shape()))
    return filter_columns(window.unfold(x, 0), weights, bias, groups, window.output(op.builder()));
  if (!window.has_fixed_pads()) x = window.take_pads(x, 0);
  if (bias && !is_static(bias.shape())) bias = with_shape(bias, {weights.extent(0)}, "the bias");
  return op.builder().add("conv", {x, weights, bias}, window.attributes({{"groups", groups}}));
}

Tensor filter_columns(Tensor columns, Tensor weights, Tensor bias, Extent groups,
                      const Shape& output) {
  const Extent images = columns.extent(0);
  const Extent depth = product(subshape(weights.shape(), 1));
  const Extent filters = divide_evenly(weights.extent(0), groups, "filters");
  const Tensor y = reshape(matmul(reshape(weights, {groups, filters, depth}),
                                  reshape(columns, {images, groups, depth, product(output)})),
                           Shape{images, weights.extent(0)} + output);
  return bias ? y + along(with_shape(bias, {weights.extent(0)}, "the bias"), 1, y.rank()) : y;
}

}  // namespace graft::onnx
