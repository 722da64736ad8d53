// Plans a product: the order of its sum, its tile and blocks, and the packing of its right operand.
#pragma once

#include "kernelgen/plan/cost_model.hpp"
#include "kernelgen/plan/plan.hpp"

namespace graft::kernelgen {

struct Range {
  Size first;
  Size count;
};

// output[batch..., rows..., column] = bias + sum over depth of left * right
struct Contraction {
  std::string name;
  int64_t batch_rank = 0;
  Tensor left;                 // [batch..., rows..., depth...], as the multiplier wants it stored.
  Tensor right;                // [batch..., depth..., column]
  std::optional<Tensor> bias;  // [batch..., column]
  // [batch..., depth...]. A factor of `left` that is applied to `right`, where that is the smaller.
  std::optional<Tensor> depth_scale;
  Epilogue epilogue;
  Multiplier multiplier;  // Its groups lie along the first axis of the depth.
  // For the depth's other axes, if not empty: outside these all terms are zero.
  std::vector<Range> live_taps;
  // The tile of another product with these weights, whose packed panels this one is to share.
  std::optional<TileShape> shared_panels;
  LeftWork left_work;
  // Makes the panels for a tile, where `right` gives only their shape.
  std::function<Tensor(TileShape, bool prefers_image)> make_panels;

  // The same product, with the first axis of rows counted as part of the batch.
  Contraction with_longer_batch() const;
};

// For a kernel that consumes the results itself, and tunes the tile along with its own knobs.
using TileTuner = std::function<TileShape(const ProductSize&, TileShape modelled)>;

// Packing may add kernels of its own.
Product plan_product(Plan& plan, const Contraction& work, const TileTuner& tune_tile = {});

}  // namespace graft::kernelgen
