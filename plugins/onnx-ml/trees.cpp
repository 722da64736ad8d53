// The three operators for tree ensembles.
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "forest.hpp"
#include "graft/cxx/text.hpp"
#include "scores.hpp"

namespace graft::ml {
namespace {

template <class List>
List of_length(List list, size_t length, std::string_view name) {
  require(list.size() == length, name, " has ", list.size(), " entries, and needs ", length);
  return list;
}

Dims read_ints(const Operands& node, std::string_view name, size_t length) {
  return of_length(node.get_ints(name), length, name);
}

// From opset 3 a list of floats may be a tensor instead.
std::vector<double> read_floats(const Operands& node, std::string_view name) {
  const std::vector<double> list = node.get_floats(name);
  return list.empty() ? node.get_floats(concat(name, "_as_tensor")) : list;
}

// All but their modes and where they lead.
std::vector<TreeNode> read_splits(const Operands& node, const std::vector<double>& thresholds) {
  const size_t count = thresholds.size();
  const Dims features = read_ints(node, "nodes_featureids", count);
  Dims nans = node.get_ints("nodes_missing_value_tracks_true");
  nans = nans.empty() ? Dims(count) : of_length(nans, count, "nodes_missing_value_tracks_true");
  std::vector<TreeNode> nodes(count);
  for (size_t i = 0; i < count; ++i)
    nodes[i] = {.feature = features[i], .values = {thresholds[i]}, .nan_is_true = nans[i] != 0};
  return nodes;
}

// Nodes have a number within their tree. `stem` starts the names of the leaves' attributes.
Forest read_numbered_forest(const Operands& node, std::string_view stem, int64_t targets) {
  static const Names kModes{"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                            "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};
  Forest forest{.nodes = read_splits(node, read_floats(node, "nodes_values")), .targets = targets};
  const size_t count = forest.nodes.size();
  const Dims trees = read_ints(node, "nodes_treeids", count);
  const Dims numbers = read_ints(node, "nodes_nodeids", count);
  std::vector<std::array<int64_t, 3>> sorted;
  std::set<int64_t> seen;
  for (int64_t i = 0; i < std::ssize(trees); ++i) {
    sorted.push_back({trees[i], numbers[i], i});
    if (seen.insert(trees[i]).second) forest.roots.push_back(i);
  }
  if (!std::ranges::is_sorted(sorted)) std::ranges::sort(sorted);
  const auto index_of = [&](int64_t tree, int64_t number) {
    const auto found = std::ranges::lower_bound(sorted, std::array<int64_t, 3>{tree, number, 0});
    require(found != sorted.end() && (*found)[0] == tree && (*found)[1] == number, "tree ", tree,
            " has no node ", number);
    return (*found)[2];
  };

  const Names modes = of_length(split(node.get_string("nodes_modes"), '\n'), count, "nodes_modes");
  const Dims if_true = read_ints(node, "nodes_truenodeids", count);
  const Dims if_false = read_ints(node, "nodes_falsenodeids", count);
  for (size_t i = 0; i < count; ++i) {
    const auto mode = std::ranges::find(kModes, modes[i]);
    if (mode == kModes.end()) throw invalid_input(unknown_name("mode", modes[i], kModes));
    TreeNode& own = forest.nodes[i];
    own.mode = static_cast<Mode>(mode - kModes.begin());
    if (own.mode == Mode::kLeaf) continue;
    own.if_true = index_of(trees[i], if_true[i]);
    own.if_false = index_of(trees[i], if_false[i]);
  }
  const std::vector<double> weights = read_floats(node, concat(stem, "_weights"));
  const Dims voter_trees = read_ints(node, concat(stem, "_treeids"), weights.size());
  const Dims voters = read_ints(node, concat(stem, "_nodeids"), weights.size());
  const Dims voted = read_ints(node, concat(stem, "_ids"), weights.size());
  for (size_t i = 0; i < weights.size(); ++i)
    forest.nodes[index_of(voter_trees[i], voters[i])].votes.emplace_back(voted[i], weights[i]);
  return forest;
}

// Splits and leaves have lists of their own.
Forest read_listed_forest(const Operands& node) {
  Forest forest{read_splits(node, node.get_floats("nodes_splits")), node.get_ints("tree_roots"),
                node.get_int("n_targets")};
  const size_t count = forest.nodes.size();
  const std::vector<double> weights = node.get_floats("leaf_weights");
  const Dims voted = read_ints(node, "leaf_targetids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i)
    forest.nodes.push_back({.votes = {{voted[i], weights[i]}}});
  const auto index_of = [&](int64_t number, bool is_leaf) {
    require(number >= 0 && std::cmp_less(number, is_leaf ? weights.size() : count), "there is no ",
            is_leaf ? "leaf " : "node ", number);
    return number + static_cast<int64_t>(is_leaf ? count : 0);
  };
  for (const int64_t root : forest.roots) index_of(root, false);
  for (const auto& [side, successor] :
       {std::pair("true", &TreeNode::if_true), std::pair("false", &TreeNode::if_false)}) {
    const Dims numbers = read_ints(node, concat("nodes_", side, "nodeids"), count);
    const Dims are_leaves = read_ints(node, concat("nodes_", side, "leafs"), count);
    for (size_t i = 0; i < count; ++i)
      forest.nodes[i].*successor = index_of(numbers[i], are_leaves[i] != 0);
  }
  const std::vector<double> modes = of_length(node.get_floats("nodes_modes"), count, "nodes_modes");
  const std::vector<double> members = node.get_floats("membership_values");
  auto first = members.begin();
  for (size_t i = 0; i < count; ++i) {
    require(modes[i] >= 0 && modes[i] < static_cast<double>(Mode::kLeaf), "a node has the mode ",
            modes[i]);
    forest.nodes[i].mode = static_cast<Mode>(static_cast<int>(modes[i]));
    if (forest.nodes[i].mode != Mode::kMember) continue;
    const auto end =
        std::find_if(first, members.end(), [](double member) { return std::isnan(member); });
    forest.nodes[i].values.assign(first, end);
    first = end == members.end() ? end : end + 1;
  }
  return forest;
}

Term aggregate(Graph& graph, const Operands& node, Forest forest, std::string_view function) {
  require(function == "SUM" || function == "AVERAGE" || function == "MIN" || function == "MAX",
          "aggregate_function is '", function, "'");
  forest.combine = function == "MIN" ? "min" : function == "MAX" ? "max" : "sum";
  const Term x = samples_of(graph, node.input(0));
  const Term y = predict(forest, x.as(x.dtype() == DType::f64 ? DType::f64 : DType::f32));
  if (function == "AVERAGE") return y / static_cast<double>(forest.roots.size());
  return function == "SUM"
             ? y
             : y.equals(function == "MIN" ? INFINITY : -INFINITY).choose(y.like(0), y);
}

Term with_base(Term scores, std::vector<double> base) {
  if (base.empty()) return scores;
  require(std::ssize(base) <= scores.dim(1), "it has ", base.size(), " base values for ",
          scores.dim(1), " scores");
  base.resize(scores.dim(1));
  return scores + scores.row(base);
}

}  // namespace

Values tree_ensemble(Graph& graph, const Operands& node, const Context& /*context*/) {
  const auto named = [&](std::string_view name, const Names& choices) {
    const int64_t number = node.get_int(name);
    require(number >= 0 && number < std::ssize(choices), name, " is ", number);
    return choices[number];
  };
  const Term y = aggregate(graph, node, read_listed_forest(node),
                           named("aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"}));
  return {transformed(
              y, named("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}))
              .as(node.input(0).dtype())};
}

Values tree_ensemble_regressor(Graph& graph, const Operands& node, const Context& /*context*/) {
  const Term y =
      aggregate(graph, node, read_numbered_forest(node, "target", node.get_int("n_targets")),
                node.get_string("aggregate_function"));
  return {
      transformed(with_base(y, read_floats(node, "base_values")), node.get_string("post_transform"))
          .as(DType::f32)};
}

Values tree_ensemble_classifier(Graph& graph, const Operands& node, const Context& /*context*/) {
  const Dims labels = read_labels(node, "classlabels_int64s");
  const Dims voted = node.get_ints("class_ids");
  const std::vector<double> base = read_floats(node, "base_values");
  const std::string transform = node.get_string("post_transform");
  // Converters give two classes one score. It is a probability if no weight is negative.
  const bool has_one_score = labels.size() == 2 && !voted.empty() &&
                             std::ranges::count(voted, voted[0]) == std::ssize(voted);
  const bool is_probability = std::ranges::all_of(read_floats(node, "class_weights"),
                                                  [](double weight) { return weight >= 0; });
  const bool is_mirrored = has_one_score && voted[0] == 0 && base.size() < 2;
  const Term scores = with_base(
      aggregate(graph, node,
                read_numbered_forest(node, "class", is_mirrored ? 1 : std::ssize(labels)), "SUM"),
      base);
  const Term classes = has_one_score
                           ? scores.columns(voted[0], 1).is_above(is_probability ? 0.5 : 0)
                           : scores.first_largest();
  return {labels_of(classes, labels),
          (is_mirrored ? for_both_classes(scores, transform, is_probability)
                       : transformed(scores, transform))
              .as(DType::f32)};
}

}  // namespace graft::ml
