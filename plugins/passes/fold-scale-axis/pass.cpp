// Folds per-channel scales and shifts into the weights and bias of the nearest conv, conv_transpose
// or matmul, before or after them, across the ops that they commute with.
#include <cmath>

#include "graft/pass.hpp"
#include "support/linear_layer.hpp"
#include "support/values.hpp"

namespace graft::passes {
namespace {

enum class Direction { upstream, downstream };

// What can be folded on one side of a layer.
struct Reach {
  Value end;  // The value at the far side of the last scale or shift.
  Affine affine;
  std::vector<Node> crossed;  // The other nodes up to there, nearest to the layer first.
};

// The way from a layer to a scale or shift, and what the nodes on it let through.
class Passage {
 public:
  Passage(Channels channels, bool takes_shift) : channels_(channels), takes_shift_(takes_shift) {}

  Channels channels() const { return channels_; }

  bool admits(const Affine& affine) const {
    return (takes_shift_ || !affine.has_shift()) &&
           (takes_any_scale_ || affine.has_positive_scale());
  }

  // `near` and `far` are the node's values on the layer's side and on the other.
  bool cross(Node node, Value near, Value far) {
    if (node.is("reshape")) return true;
    // 16-bit floats have too little range for values to be scaled at another place.
    if (bit_width(near.dtype()) < 32) return false;
    if (node.is("relu") || node.is("leaky_relu")) {
      takes_shift_ = takes_any_scale_ = false;
      return true;
    }
    if (node.is("pool")) return cross_reduction(node.get_string("kind"), 2, near, far);
    if (!node.is("reduce") || node.get_ints("axes").empty()) return false;
    return cross_reduction(node.get_string("kind"), node.get_ints("axes").front(), near, far);
  }

 private:
  bool cross_reduction(std::string_view kind, int64_t first_axis, Value near, Value far) {
    // The cells that it combines have to lie in one channel.
    if (kind == "prod" || channels_.stride != stride_of(near.shape(), first_axis - 1)) return false;
    channels_.stride = stride_of(far.shape(), first_axis - 1);
    if (kind == "sum") takes_shift_ = false;
    if (kind == "max" || kind == "min") takes_any_scale_ = false;
    return true;
  }

  Channels channels_;
  bool takes_shift_;
  bool takes_any_scale_ = true;
};

// A large shift before a layer is there to cancel a large offset of the input, which it does
// exactly. After the layer, the offset's rounding errors would drown the result.
bool has_large_shift(const Affine& affine, DType dtype) {
  const double limit = bit_width(dtype) < 32 ? 4 : 256;
  return std::ranges::any_of(affine.shift, [&](double shift) { return std::abs(shift) > limit; });
}

// Walks away from the layer for as long as each value has no other reader.
Reach reach(const LinearLayer& layer, Direction direction) {
  const bool is_upstream = direction == Direction::upstream;
  Passage passage = is_upstream ? Passage(layer.input_channels(), layer.takes_input_shift())
                                : Passage(layer.output_channels(), true);
  Value at = is_upstream ? layer.node().input(0) : layer.node().output();
  Reach found{at, Affine::identity(passage.channels().count)};
  std::vector<Node> pending;
  while (at.sole_user()) {
    const Node node = is_upstream ? at.producer() : at.sole_user();
    if (!node) break;
    // That one is for fold-batch-norm, so that disabling it keeps the norm.
    if (!is_upstream && node.is("batch_norm") && pending.empty() && found.crossed.empty()) break;
    if (const std::optional<AffineStep> step = as_affine(node, passage.channels())) {
      if (!passage.admits(step->affine)) break;
      Affine total =
          is_upstream ? step->affine.then(found.affine) : found.affine.then(step->affine);
      if (is_upstream && has_large_shift(total, at.dtype())) break;
      found.affine = std::move(total);
      found.end = at = is_upstream ? step->input : node.output();
      found.crossed.insert(found.crossed.end(), pending.begin(), pending.end());
      pending.clear();
    } else {
      const Value far = is_upstream ? node.input(0) : node.output();
      if (!passage.cross(node, at, far)) break;
      pending.push_back(node);
      at = far;
    }
  }
  return found;
}

Value repeat(Graph& graph, const std::vector<Node>& nodes, Value x) {
  for (const Node node : nodes) x = graph.add(node.op(), {x}, node.attributes());
  return x;
}

void fold_around(Graph& graph, const LinearLayer& layer, CopyBudget& budget) {
  Reach before = reach(layer, Direction::upstream);
  const Reach after = reach(layer, Direction::downstream);
  if (before.end == layer.node().input(0) && after.end == layer.node().output()) return;
  if (!budget.allows(layer)) return;
  std::ranges::reverse(before.crossed);
  const Value x = repeat(graph, before.crossed, before.end);
  if (const Value folded = layer.absorb(graph, x, before.affine, after.affine)) {
    graph.replace(after.end, repeat(graph, after.crossed, folded));
  } else if (!before.crossed.empty()) {
    graph.discard(x.producer());
  }
}

void fold_scale_axis(Graph& graph, const Context& /*context*/) {
  CopyBudget budget;
  for (const LinearLayer& layer : LinearLayer::all_in(graph)) fold_around(graph, layer, budget);
}

}  // namespace
}  // namespace graft::passes

GRAFT_PLUGIN(R"({
  "name": "fold-scale-axis", "version": "0.1.0", "abi": [1, 1], "op_set": 1,
  "symbolic_extents": true,
  "description": "Folds per-channel scales and shifts into the weights before or after them",
  "provides": [{"kind": "pass", "name": "fold-scale-axis",
                "phase": "optimize", "level": 3,
                "after": ["fold-batch-norm", "recognize-activations", "recognize-attention",
                          "recognize-norms"]}]
})",
             graft::pass<graft::passes::fold_scale_axis>("fold-scale-axis"))
