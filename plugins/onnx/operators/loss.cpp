// Losses, as they are computed to evaluate a model.
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

Tensor negative_log_likelihood(Op& op, Tensor log_probabilities) {
  Tensor targets = with_shape(cast(op.input(1), DType::i64),
                              without_axes(log_probabilities.shape(), {1}), "the tensor of labels");
  Tensor is_ignored;
  if (op.has("ignore_index")) {
    is_ignored = equal(targets, op.builder().integers({}, {op.get_int("ignore_index")}));
    targets = select(is_ignored, 0, targets);
  }
  Tensor losses = -squeeze(gather_elements(log_probabilities, unsqueeze(targets, 1), 1), 1);
  Tensor weights = op.builder().full(losses.dtype(), targets.shape(), 1);
  if (op.has_input(2)) {
    weights = gather(op.input(2), targets, 0);
    losses = losses * weights;
  }
  if (is_ignored) {
    losses = select(is_ignored, 0, losses);
    weights = select(is_ignored, 0, weights);
  }

  const std::string_view reduction = op.get_choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const auto total = [](Tensor x) { return as_scalar(reduce("sum", flatten(x), {0})); };
  return reduction == "sum" ? total(losses) : total(losses) / total(weights);
}

Objects lower_softmax_cross_entropy_loss(Op& op) {
  const Tensor log_probabilities = unary("log_softmax", op.input(0), {{"axis", 1}});
  return {negative_log_likelihood(op, log_probabilities), log_probabilities};
}

}  // namespace

Operators loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss", 12,
       widened([](Op& op) { return negative_log_likelihood(op, op.input(0)); })},
      {"SoftmaxCrossEntropyLoss", 12, widened(lower_softmax_cross_entropy_loss)},
  };
}

}  // namespace graft::onnx
