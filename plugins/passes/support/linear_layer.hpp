// Convolutions and matrix products whose weights can take in the scales and shifts around them.
#pragma once

#include <optional>

#include "support/affine.hpp"

namespace graft::passes {

// A conv, conv_transpose or matmul of floats, with constant weights and a constant bias or none.
class LinearLayer {
 public:
  // All but those that have to stay exact: a count of 9 would not stay 1 as nine ninths.
  static std::vector<LinearLayer> all_in(const Graph& graph);

  Node node() const { return node_; }
  Value weights() const { return node_.input(1); }
  Channels input_channels() const { return channels_of(node_.input(0)); }
  Channels output_channels() const { return channels_of(node_.output()); }

  // Whether a shift of the input adds the same to every output cell. It does not where a window
  // covers padding, or where cells have different numbers of taps.
  bool takes_input_shift() const;

  // Adds a layer on `x` that computes after(layer(before(x))). False if its weights or its bias
  // would not fit their type.
  Value absorb(Graph& graph, Value x, const Affine& before, const Affine& after) const;

 private:
  static std::optional<LinearLayer> of(Node node);
  explicit LinearLayer(Node node) : node_(node) {}
  Channels channels_of(Value value) const;

  Node node_;
};

// Weights that other nodes read too outlive a fold. This bounds the copies that one pass makes of
// such, as an unrolled loop would call for one at every step.
class CopyBudget {
 public:
  bool allows(const LinearLayer& layer);

 private:
  size_t bytes_left_ = size_t{128} << 20;
};

}  // namespace graft::passes
