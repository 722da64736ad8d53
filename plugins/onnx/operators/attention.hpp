// The parts that the attention operators share. Heads are laid out as [batch, head, step, depth].
#pragma once

#include "op.hpp"

namespace graft::onnx {

// From and to [batch, step, head * depth].
Tensor split_heads(Tensor x, Extent heads);
Tensor merge_heads(Tensor x);

// Repeats the heads of keys or values until each query head has one.
Tensor share_heads(Tensor x, Tensor queries);

// The factor of the scores.
struct Scale {
  // The attribute `scale`, or if that is 0 or left out, one over the square root of the depth.
  static Scale read(Op& op, Tensor queries);
  Tensor times(Tensor x) const;

  double number = 1;
  Tensor open;  // Stands for the number where the depth is open.
};

// Adds to a mask, which may be false: 0 where `is_visible`, and `hidden` elsewhere.
Tensor hide(Tensor mask, Tensor is_visible, double hidden, DType dtype);

Tensor attend(Tensor queries, Tensor keys, Tensor values, Tensor mask, const Scale& scale);

}  // namespace graft::onnx
