// Decision trees as tables in which every node asks the same question, so that a walk has no
// branch: is this column at most this threshold?
#pragma once

#include "operators.hpp"

namespace graft::ml {

// In the order that TreeEnsemble numbers them.
enum class Mode : uint8_t { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kUnequal, kMember, kLeaf };

struct TreeNode {
  Mode mode = Mode::kLeaf;
  int64_t feature = 0;
  std::vector<double> values;  // The threshold, or the members.
  bool nan_is_true = false;
  int64_t if_true = 0;  // Both are indices into the nodes.
  int64_t if_false = 0;
  std::vector<std::pair<int64_t, double>> votes;  // A leaf's targets and weights.
};

struct Forest {
  std::vector<TreeNode> nodes;
  Dims roots;
  int64_t targets = 0;
  std::string combine = "sum";  // Or min or max, by which a target without a vote is infinite.
};

// [samples, targets], in the type of the samples, which is f32 or f64.
Term predict(const Forest& forest, Term samples);

// The expansion of ml.walk_trees, which docs/graph.md specifies.
Value walk_trees(Graph& graph, const Operands& node, const Context& context);

}  // namespace graft::ml
