#include "operators/operators.hpp"
#include "operators/window.hpp"

namespace graft::onnx {
namespace {

Tensor lower_conv(Op& op) { return convolve(op, op.input(0), op.input(1), op.optional_input(2)); }

Tensor lower_conv_transpose(Op& op) {
  const Tensor x = op.input(0);
  const Tensor weights = op.input(1);
  Window window = read_convolution_window(op, x, weights);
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
      int64_t surplus = (extra[axis] + window.span(axis)).number() - window.strides[axis];
      if (!asked.empty()) {
        surplus += (window.input(axis) * window.strides[axis]) - asked[axis].number();
      } else if (auto_pad == "VALID") {
        surplus = 0;
      }
      window.share_padding(axis, std::max<int64_t>(surplus, 0), auto_pad);
      // An output that is larger than the input can fill grows at the end.
      window.pads_after[axis] += std::min<int64_t>(surplus, 0);
    }
    window.pads_after[axis] -= extra[axis].number();
  }
  return op.builder().add("conv_transpose", {x, weights, op.optional_input(2)},
                          window.attributes({{"groups", op.get_int("group", 1)}}));
}

// Adds each block's cells into the padded image, and crops that.
Tensor lower_col2im(Op& op) {
  const Tensor columns = op.input(0);
  require_rank(columns, 3, "the input");
  const Window window = Window::read(op, to_shape(op.known_ints(1)), op.known_ints(2));
  require(window.rank() > 0, "the image has no axis");
  const Extent block = product(to_shape(window.size));
  const Extent places = product(to_shape(window.output()));
  const Extent channels = divide_evenly(columns.extent(1), block, "rows");
  require(columns.extent(2) == places, "the image has ", places, " blocks, and the input ",
          columns.extent(2));

  Shape padded;
  Tensor cells;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    padded.emplace_back(window.input(axis) + window.pads_before[axis] + window.pads_after[axis]);
    const Tensor coordinate = window.coordinates(op.builder(), axis) + window.pads_before[axis];
    cells = cells ? cells * padded[axis].number() + coordinate : coordinate;
  }
  const Extent planes = columns.extent(0) * channels;
  const Tensor sums =
      scatter(op.builder().full(columns.dtype(), {product(padded), planes}, 0), flatten(cells),
              transpose_matrices(reshape(columns, {planes, block * places})), "add");
  Tensor image = reshape(transpose_matrices(sums), Shape{columns.extent(0), channels} + padded);
  for (int64_t axis = 0; axis < std::ssize(padded); ++axis)
    image = slice(image, axis + 2, window.pads_before[axis], window.input(axis));
  return image;
}

Objects lower_causal_conv_with_state(Op& op) {
  const Tensor x = op.input(0);
  const Tensor weights = op.input(1);
  require_rank(x, 3, "the input");
  const Extent dilation = op.get_int("dilation", 1);
  const Extent remembered = (weights.extent(2) - 1) * dilation;
  const Tensor past = op.optional_input(3);
  if (past) require_shape(past, with_extent(x.shape(), 2, remembered), "the past state");
  const Tensor history = past ? join({past, x}, 2) : pad_axis(x, 2, remembered, 0, 0);
  Tensor y = x.extent(2) == 0
                 ? x
                 : op.builder().add("conv", {history, weights, op.optional_input(2)},
                                    {{"groups", x.dim(1)}, {"dilations", Dims{dilation.number()}}});
  if (op.get_choice("activation", {"none", "silu", "swish"}) != "none") y = unary("silu", y);
  return {y, slice(history, 2, x.extent(2), remembered)};
}

}  // namespace

Operators convolution_operators() {
  return {
      {"CausalConvWithState", 27, lower_causal_conv_with_state},
      {"Col2Im", 18, lower_col2im},
      {"Conv", 1, lower_conv, "1 to 3 spatial axes"},
      {"ConvTranspose", 1, lower_conv_transpose, "1 to 3 spatial axes"},
  };
}

}  // namespace graft::onnx
