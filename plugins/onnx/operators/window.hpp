// The geometry that convolutions and pools share.
#pragma once

#include "op.hpp"

namespace graft::onnx {

// Each list has one entry for each spatial axis.
struct Window {
  Shape extents;  // Of the input.
  Dims size;
  Dims strides;
  Dims dilations;
  Dims pads_before;
  Dims pads_after;

  // Reads strides, dilations and pads. `auto_pad` is left to the caller.
  static Window read(Op& op, const Shape& input, const Dims& size);

  size_t rank() const { return size.size(); }
  // Throws `unsupported` if the axis is open.
  int64_t input(size_t axis) const { return extents[axis].number(); }
  int64_t span(size_t axis) const { return ((size[axis] - 1) * dilations[axis]) + 1; }
  // How many places the window has along each axis.
  Dims output() const;

  // Puts an odd cell at the end for SAME_UPPER, and otherwise at the start.
  void share_padding(size_t axis, int64_t total, std::string_view auto_pad);
  // The cells that SAME_UPPER and SAME_LOWER add to an axis.
  Integer same_padding(size_t axis) const;
  void pad_as_asked(std::string_view auto_pad);
  // The same, but pads `x` itself where the amounts depend on an open dimension.
  Tensor pad_as_asked(Tensor x, Operand value, std::string_view auto_pad);

  // The attributes of conv and pool, after `others`.
  Attributes attributes(Attributes others) const;

  // The coordinate on one axis of each cell of the window, at each of its places. It broadcasts to
  // [size..., output...], and may lie in the padding.
  Tensor coordinates(Builder& builder, size_t axis) const;
};

std::string_view read_auto_pad(Op& op);

// The extents after the batch and the channels.
Shape spatial_shape(Tensor x);
inline Dims spatial_dims(Tensor x) { return to_dims(spatial_shape(x)); }

// Checks `kernel_shape` against the weights.
Window read_convolution_window(Op& op, Tensor x, Tensor weights);

// A convolution as the node's attributes describe it.
Tensor convolve(Op& op, Tensor x, Tensor weights, Tensor bias);

}  // namespace graft::onnx
