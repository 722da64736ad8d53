// Scales and shifts that are the same for all elements of a channel.
#pragma once

#include <optional>
#include <vector>

#include "graft/cxx/graph.hpp"

namespace graft::passes {

// Element i of a dense tensor lies in channel (i / stride) % count. No reshape changes that.
struct Channels {
  Extent stride;
  int64_t count;
};

// y = x * scale[channel] + shift[channel], with finite numbers.
struct Affine {
  static Affine identity(int64_t channels);

  bool has_shift() const;
  bool has_positive_scale() const;
  // This one, and `next` applied to its result.
  Affine then(const Affine& next) const;

  std::vector<double> scale;
  std::vector<double> shift;
};

struct AffineStep {
  Value input;
  Affine affine;
};

// What `node` does, if it is a batch norm or arithmetic with constants that only tell `channels`
// apart.
std::optional<AffineStep> as_affine(Node node, Channels channels);

}  // namespace graft::passes
