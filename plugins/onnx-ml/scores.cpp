#include "scores.hpp"

#include <numbers>

namespace graft::ml {
namespace {

// By Winitzki's approximation of the inverse error function, as ONNX Runtime has it.
Term probit(Term probability) {
  constexpr double kFit = 0.147;
  const Term x = probability * 2 - 1;
  const Term logarithm = ((-x + 1) * (x + 1)).op("log");
  const Term middle = logarithm * 0.5 + 2 / (std::numbers::pi * kFit);
  const Term size =
      ((middle * middle - logarithm / kFit).op("sqrt") - middle).op("sqrt") * std::numbers::sqrt2;
  return x.is_below(0).choose(-size, size);
}

// Scores of 0 take no part, and stay 0.
Term softmax_of_others(Term scores) {
  constexpr double kZero = 1e-7;
  const Term powers =
      scores.op("abs").is_above(kZero).choose((scores - scores.reduced("max")).op("exp"), 0);
  return powers / powers.reduced("sum");
}

}  // namespace

Term transformed(Term scores, std::string_view transform) {
  if (transform == "NONE") return scores;
  if (transform == "LOGISTIC") return scores.op("sigmoid");
  if (transform == "SOFTMAX") return scores.op("softmax", {}, {{"axis", 1}});
  if (transform == "SOFTMAX_ZERO") return softmax_of_others(scores);
  require(transform == "PROBIT", "post_transform is '", transform, "'");
  return probit(scores);
}

Term for_both_classes(Term score, std::string_view transform, bool is_probability) {
  const bool is_margin = !is_probability || transform == "LOGISTIC";
  const Term both = (is_margin ? -score : -score + 1).beside(score);
  // ONNX Runtime takes no softmax of what was one score.
  return transform.starts_with("SOFTMAX") ? both : transformed(both, transform);
}

Dims read_labels(const Operands& node, std::string_view name_for_integers) {
  const Dims texts = node.get_ints("classlabels_strings");
  const Dims labels = texts.empty() ? node.get_ints(name_for_integers) : texts;
  require(!labels.empty(), "it has no class labels");
  return labels;
}

Term labels_of(Term classes, const Dims& labels) {
  classes = classes.as(DType::i64);
  return classes.row(labels).at(classes.reshaped({classes.extent(0)}));
}

}  // namespace graft::ml
