// Folds a batch norm into the weights and bias of the conv, conv_transpose or matmul before it.
#include "graft/pass.hpp"
#include "support/linear_layer.hpp"

namespace graft::passes {
namespace {

// The layer's own bias or scale may stand between the two, as a node of its own.
void fold_into(Graph& graph, const LinearLayer& layer, CopyBudget& budget) {
  const Channels channels = layer.output_channels();
  Affine total = Affine::identity(channels.count);
  Affine up_to_norm;
  Value normalized;
  for (Node next = layer.node().output().sole_user(); next; next = next.output().sole_user()) {
    const std::optional<AffineStep> step = as_affine(next, channels);
    if (!step) break;
    total = total.then(step->affine);
    if (next.is("batch_norm")) {
      up_to_norm = total;
      normalized = next.output();
    }
  }
  if (!normalized || !budget.allows(layer)) return;
  const Affine unchanged = Affine::identity(layer.input_channels().count);
  if (const Value folded = layer.absorb(graph, layer.node().input(0), unchanged, up_to_norm))
    graph.replace(normalized, folded);
}

void fold_batch_norm(Graph& graph, const Context& /*context*/) {
  CopyBudget budget;
  for (const LinearLayer& layer : LinearLayer::all_in(graph)) fold_into(graph, layer, budget);
}

}  // namespace
}  // namespace graft::passes

GRAFT_PLUGIN(R"({
  "name": "fold-batch-norm", "version": "0.1.0", "abi": [1, 1], "op_set": 1,
  "symbolic_extents": true,
  "description": "Folds batch norms into the convolution or matrix product before them",
  "provides": [{"kind": "pass", "name": "fold-batch-norm",
                "phase": "optimize", "level": 3}]
})",
             graft::pass<graft::passes::fold_batch_norm>("fold-batch-norm"))
