#include "operators.hpp"
#include "scores.hpp"

namespace graft::ml {
namespace {

Term linear_scores(Graph& graph, const Operands& node, int64_t count) {
  const std::vector<double> weights = node.get_floats("coefficients");
  const std::vector<double> intercepts = node.get_floats("intercepts");
  require(count > 0 && !weights.empty() && std::ssize(weights) % count == 0, weights.size(),
          " coefficients do not make ", count, " rows");
  const int64_t features = std::ssize(weights) / count;
  const Term x = samples_of(graph, node.input(0), features);
  return x.op("matmul", {x.table({count, features}, weights).transposed(),
                         intercepts.empty() ? Value() : x.row(intercepts)});
}

}  // namespace

Values linear_classifier(Graph& graph, const Operands& node, const Context& /*context*/) {
  const Dims labels = read_labels(node, "classlabels_ints");
  const size_t intercepts = node.get_floats("intercepts").size();
  const Term scores =
      linear_scores(graph, node, static_cast<int64_t>(intercepts > 0 ? intercepts : labels.size()));
  const std::string transform = node.get_string("post_transform");
  if (scores.extent(1) == 1 && labels.size() == 2)
    return {labels_of(scores.is_above(0), labels),
            for_both_classes(scores, transform, /*is_probability=*/true)};
  require(scores.extent(1) == std::ssize(labels), "it has ", labels.size(), " labels for ",
          scores.extent(1), " scores");
  return {labels_of(scores.first_largest(), labels), transformed(scores, transform)};
}

Value linear_regressor(Graph& graph, const Operands& node, const Context& /*context*/) {
  return transformed(linear_scores(graph, node, node.get_int("targets")),
                     node.get_string("post_transform"));
}

}  // namespace graft::ml
