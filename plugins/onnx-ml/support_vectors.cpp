#include <numeric>

#include "operators.hpp"
#include "scores.hpp"

namespace graft::ml {
namespace {

// [samples, vectors]
Term kernel_values(Graph& graph, const Operands& node, const std::vector<double>& numbers,
                   int64_t count, std::string_view kind) {
  require(count > 0 && !numbers.empty() && std::ssize(numbers) % count == 0, numbers.size(),
          " numbers do not make ", count, " vectors");
  std::vector<double> parameters = node.get_floats("kernel_params");
  parameters.resize(3);
  const int64_t features = std::ssize(numbers) / count;
  // A distance comes from squares that cancel, and so needs the longer type.
  const Term x =
      samples_of(graph, node.input(0), features).as(kind == "RBF" ? DType::f64 : DType::f32);
  const Term products = x.op("matmul", {x.table({count, features}, numbers).transposed()});
  if (kind == "LINEAR") return products;
  if (kind == "RBF") {
    std::vector<double> squares(count);
    for (size_t i = 0; i < numbers.size(); ++i) squares[i / features] += numbers[i] * numbers[i];
    const Term distances = (products * -2 + x.row(squares) + (x * x).reduced("sum")).as(DType::f32);
    return (distances * -parameters[0]).op("exp");
  }
  const Term shifted = products * parameters[0] + parameters[1];
  if (kind == "SIGMOID") return shifted.op("tanh");
  require(kind == "POLY", "kernel_type is '", kind, "'");
  return shifted.op("pow", {shifted.like(parameters[2])});
}

// Many large terms of either sign make up a small sum.
Term weighted_sums(Term kernels, const std::vector<double>& weights,
                   const std::vector<double>& offsets) {
  const Term wide = kernels.as(DType::f64);
  return wide
      .op("matmul", {wide.table({kernels.dim(1), std::ssize(offsets)}, weights), wide.row(offsets)})
      .as(DType::f32);
}

// The pairs of classes, in the order of their scores.
std::vector<std::pair<int64_t, int64_t>> pairs_of(int64_t classes) {
  std::vector<std::pair<int64_t, int64_t>> pairs;
  for (int64_t first = 0; first < classes; ++first) {
    for (int64_t second = first + 1; second < classes; ++second) pairs.emplace_back(first, second);
  }
  return pairs;
}

// [samples, pairs]: positive where the first class wins.
Term pair_scores(Graph& graph, const Operands& node, const Dims& counts) {
  const auto classes = std::ssize(counts);
  require(std::ranges::min(counts) >= 0, "vectors_per_class is ", counts);
  Dims starts{0};
  std::inclusive_scan(counts.begin(), counts.end(), std::back_inserter(starts));
  const int64_t total = starts.back();
  const Term kernels = kernel_values(graph, node, node.get_floats("support_vectors"), total,
                                     node.get_string("kernel_type"));
  const std::vector<double> coefficients = node.get_floats("coefficients");
  const std::vector<double> rho = node.get_floats("rho");
  require(std::ssize(coefficients) == (classes - 1) * total &&
              std::ssize(rho) == classes * (classes - 1) / 2,
          "coefficients and rho do not fit ", classes, " classes");
  std::vector<double> weights(total * rho.size());
  size_t column = 0;
  for (const auto& [first, second] : pairs_of(classes)) {
    for (const auto& [own, row] : {std::pair(first, second - 1), std::pair(second, first)}) {
      for (int64_t vector = starts[own]; vector < starts[own + 1]; ++vector)
        weights[(vector * rho.size()) + column] = coefficients[(row * total) + vector];
    }
    ++column;
  }
  return weighted_sums(kernels, weights, rho);
}

// [samples, classes, classes] from each pair's share for its first class: a class's share against
// each other, and 0 against itself.
Term shares_against(Term shares, int64_t classes) {
  const auto pairs = pairs_of(classes);
  Dims places(classes * classes, 2 * std::ssize(pairs));
  for (int64_t i = 0; i < std::ssize(pairs); ++i) {
    places[(pairs[i].first * classes) + pairs[i].second] = i;
    places[(pairs[i].second * classes) + pairs[i].first] = std::ssize(pairs) + i;
  }
  return shares.beside(-shares + 1)
      .beside(shares.columns(0, 1) * 0)
      .at(shares.graph().constant(DType::i64, {classes, classes}, places), 1);
}

// By Wu, Lin and Weng's second method. It stops where libsvm does, which is well short of the
// solution and within a few sweeps.
Term coupled_probabilities(Term against) {
  constexpr int kMostSweeps = 12;
  Graph& graph = against.graph();
  const int64_t classes = against.dim(1);
  const Shape flat{against.extent(0), classes};
  std::vector<double> ones(classes * classes);
  for (int64_t i = 0; i < classes; ++i) ones[i * (classes + 1)] = 1;
  const Term identity = against.table({classes, classes}, ones);
  const Term mirrored = against.op("transpose", {}, {{"perm", Dims{0, 2, 1}}});
  const Term q = identity * (mirrored * mirrored).reduced("sum") - against * mirrored;
  Term p = against.like(1 / static_cast<double>(classes)).op("broadcast", {}, {{"shape", flat}});
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    Term qp = (q * p.reshaped({flat[0], 1, classes})).reduced("sum").reshaped(flat);
    Term pqp = (p * qp).reduced("sum");
    const Term is_done =
        (qp - pqp).op("abs").reduced("max").is_below(0.005 / static_cast<double>(classes));
    Term next = p;
    for (int64_t i = 0; i < classes; ++i) {
      const Term row = q.at(graph.scalar(DType::i64, i), 1);
      const Term change = (pqp - qp.columns(i, 1)) / row.columns(i, 1);
      const Term total = change + 1;
      pqp = (pqp + change * (change * row.columns(i, 1) + qp.columns(i, 1) * 2)) / total / total;
      qp = (qp + change * row) / total;
      next = (next + change * identity.columns(i, 1).transposed()) / total;
    }
    p = is_done.choose(p, next);
  }
  return p;
}

double first_rho(const Operands& node) {
  const std::vector<double> rho = node.get_floats("rho");
  require(!rho.empty(), "rho is empty");
  return rho[0];
}

}  // namespace

Values svm_classifier(Graph& graph, const Operands& node, const Context& /*context*/) {
  const Dims labels = read_labels(node, "classlabels_ints");
  const int64_t classes = std::ssize(labels);
  const Dims counts = node.get_ints("vectors_per_class");
  const std::string transform = node.get_string("post_transform");
  if (std::ranges::count(counts, 0) == std::ssize(counts)) {
    const Term scores =
        kernel_values(graph, node, node.get_floats("coefficients"), classes, "LINEAR") +
        first_rho(node);
    return {labels_of(scores.first_largest(), labels), transformed(scores, transform)};
  }
  require(counts.size() == labels.size() && classes > 1, "vectors_per_class does not fit ", classes,
          " classes");
  const Term scores = pair_scores(graph, node, counts);
  const Term votes = shares_against(scores.is_above(0).as(DType::f32), classes).reduced("sum");
  const Term winners =
      labels_of(votes.reshaped({scores.extent(0), classes}).first_largest(), labels);
  if (const std::vector<double> slopes = node.get_floats("prob_a"); !slopes.empty()) {
    constexpr double kLeastShare = 1e-7;
    const Term shares = (-(scores * scores.row(slopes) + scores.row(node.get_floats("prob_b"))))
                            .op("sigmoid")
                            .op("clip", {}, {{"min", kLeastShare}, {"max", 1 - kLeastShare}});
    return {winners,
            transformed(coupled_probabilities(shares_against(shares, classes)), transform)};
  }
  return {winners, classes == 2 ? for_both_classes(scores, transform, transform != "NONE")
                                : transformed(scores, transform)};
}

Value svm_regressor(Graph& graph, const Operands& node, const Context& /*context*/) {
  const int64_t count = node.get_int("n_supports");
  const std::vector<double> coefficients = node.get_floats("coefficients");
  const Term score =
      count == 0 ? kernel_values(graph, node, coefficients, 1, "LINEAR") + first_rho(node)
                 : weighted_sums(kernel_values(graph, node, node.get_floats("support_vectors"),
                                               count, node.get_string("kernel_type")),
                                 coefficients, {first_rho(node)});
  if (node.get_int("one_class") != 0) return score.is_above(0).choose(score.like(1), -1);
  return transformed(score, node.get_string("post_transform"));
}

}  // namespace graft::ml
