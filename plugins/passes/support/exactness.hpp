// Finds the layers whose results a change of rounding would spoil.
#pragma once

#include <unordered_set>

#include "graft/cxx/graph.hpp"

namespace graft::passes {

// Whether a filter of a convolution's weights, or a matrix, looks written down and not trained: a
// mask, a count, a blur, an edge detector. Such weights give exact zeros and whole numbers.
bool has_hand_made_weights(Node layer);

// The values that are compared, rounded or ranked before another layer mixes them, so that the last
// bit can decide a result. It holds those of the graph as it was when this was made.
class DecisiveValues {
 public:
  explicit DecisiveValues(const Graph& graph);

  bool contains(Value value) const { return values_.contains(value); }

  // Whether the layer's results are exact as they stand, and something depends on that.
  bool need_exact(Node layer) const {
    return contains(layer.output()) && has_hand_made_weights(layer);
  }

 private:
  std::unordered_set<Value> values_;
};

}  // namespace graft::passes
