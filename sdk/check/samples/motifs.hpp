// The pieces that random graphs are made of: each continues from a value with a few nodes.
#pragma once

#include <vector>

#include "samples/builder.hpp"

namespace graft::samples {

struct Motif {
  int weight;
  Value (*build)(Builder&, const Value&);
};

using Motifs = std::vector<Motif>;

// Single ops and chains of views, on any type and rank.
Motifs general_motifs();
// The blocks of convolutional networks, on [N, C, spatial...].
Motifs image_motifs();
// The blocks of transformers, whole and as exporters spell them out.
Motifs sequence_motifs();

// Extents below, at and beyond the widths of vectors and register tiles.
inline int64_t channel_count(Random& random) {
  return random.pick({1, 3, 4, 5, 8, 12, 16, 17, 24, 32, 32, 48, 64, 70});
}
inline int64_t small_extent(Random& random) {
  return random.chance(0.03) ? 0 : random.pick({1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33});
}

// A random divisor of `number`; 1 for 0.
int64_t divisor_of(Random& random, int64_t number);
// A shape that broadcasts to `dims`.
Dims narrowed(Random& random, Dims dims);

Value reshape(Builder& g, const Value& x, const Dims& shape);
Value transpose(Builder& g, const Value& x, const Dims& perm);
Value reduce(Builder& g, const Value& x, std::string_view kind, const Dims& axes);
// Applies a binary op with its operands in either order.
Value commuted(Builder& g, const std::string& op, const Value& a, const Value& b);
Value activation(Builder& g, const Value& x);

}  // namespace graft::samples
