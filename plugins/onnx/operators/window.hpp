// The geometry that convolutions and pools share.
#pragma once

#include "op.hpp"

namespace graft::onnx {

// Each list has one entry for each spatial axis.
struct Window {
  Shape extents;  // Of the input.
  Shape size;
  Dims strides;
  Dims dilations;
  Integers pads_before;
  Integers pads_after;

  // Reads strides, dilations and pads. `auto_pad` is left to the caller.
  static Window read(Op& op, const Shape& input, const Shape& size);

  size_t rank() const { return size.size(); }
  Integer input(size_t axis) const { return Integer(extents[axis]); }
  Integer span(size_t axis) const { return ((Integer(size[axis]) - 1) * dilations[axis]) + 1; }
  // How many places the window has along each axis.
  Shape output(Builder& builder) const;

  // Puts an odd cell at the end for SAME_UPPER, and otherwise at the start.
  void share_padding(size_t axis, const Integer& total, std::string_view auto_pad);
  void pad_as_asked(std::string_view auto_pad);

  // The graph's ops take a window of a fixed size on up to three axes, and fixed pads.
  bool suits_ops() const { return is_static(size) && rank() <= 3; }
  bool has_fixed_pads() const;
  // Pads `x` itself, and leaves the window without pads.
  Tensor take_pads(Tensor x, Operand value);
  // The attributes of conv and pool, after `others`.
  Attributes attributes(Attributes others) const;

  // The coordinate on one axis of each cell of the window, at each of its places. It broadcasts to
  // [size..., output...], and may lie in the padding.
  Tensor coordinates(Builder& builder, size_t axis) const;
  // From an image to [images, channels, cells of the window, places], and back by adding up.
  Tensor unfold(Tensor image, Operand padding) const;
  Tensor fold(Tensor columns) const;
};

std::string_view read_auto_pad(Op& op);

// The extents after the batch and the channels.
Shape spatial_shape(Tensor x);
// Amounts for the spatial axes, as those for all.
Integers for_all_axes(Integers amounts);

// Checks `kernel_shape` against the weights.
Window read_convolution_window(Op& op, Tensor x, Tensor weights);

// A convolution as the node's attributes describe it.
Tensor convolve(Op& op, Tensor x, Tensor weights, Tensor bias);

// The product of each group's filters with its part of `columns`, [images, channels, cells,
// places].
Tensor filter_columns(Tensor columns, Tensor weights, Tensor bias, Extent groups,
                      const Shape& output);

}  // namespace graft::onnx
