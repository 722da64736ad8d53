// Reading images at positions that are known only at run time.
#pragma once

#include "op.hpp"

namespace graft::onnx {

// One of the cells around a position on one axis, as a float, and its share.
struct Tap {
  Tensor cell;
  Tensor weight;
};
using Taps = std::vector<Tap>;

Taps linear_taps(Tensor position);

// Images with their cells as rows: [images * cells, channels].
struct Pixels {
  explicit Pixels(Tensor images);

  Tensor rows;
  Shape extents;  // Of an image.
};

// Combines, by the op `combine`, the weighted value of each combination of taps, with the channels
// last. `image` picks from the batch, and broadcasts against the taps. A cell outside counts as 0.
Tensor sample(Op& op, const Pixels& pixels, Tensor image, const std::vector<Taps>& taps,
              std::string_view combine = "add");

}  // namespace graft::onnx
