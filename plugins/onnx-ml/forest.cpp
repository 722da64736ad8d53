#include "forest.hpp"

#include <cmath>
#include <deque>

namespace graft::ml {
namespace {

// An expansion has nodes for each level.
constexpr int64_t kDeepest = 4096;
constexpr int64_t kMostValues = int64_t{1} << 28;
constexpr int64_t kNone = -1;

// Goes to `yes` if the feature, or its negative, is at most the threshold. NaN goes to `no`.
struct Test {
  int64_t feature = 0;
  bool negates = false;
  double threshold = 0;
  int64_t yes = kNone;  // A leaf has none.
  int64_t no = kNone;
};

// The first tests stand for the forest's nodes, and the others help them.
class Tests {
 public:
  Tests(const Forest& forest, DType dtype) : dtype_(dtype), all_(forest.nodes.size()) {
    for (size_t i = 0; i < forest.nodes.size(); ++i) {
      const TreeNode& node = forest.nodes[i];
      if (node.mode == Mode::kLeaf) continue;
      require(node.feature >= 0, "a node reads the feature ", node.feature);
      feature_ = node.feature;
      const Test test = test_for(node);
      all_[i] = test;
    }
  }

  const std::vector<Test>& all() const { return all_; }

 private:
  double rounded(double x) const { return dtype_ == DType::f32 ? static_cast<float>(x) : x; }

  // No number is at most NaN.
  double below(double x) const {
    if (x == -INFINITY) return NAN;
    return dtype_ == DType::f32 ? std::nextafter(static_cast<float>(x), -INFINITY)
                                : std::nextafter(x, -HUGE_VAL);
  }

  int64_t add(const Test& test) {
    all_.push_back(test);
    return std::ssize(all_) - 1;
  }

  Test at_most(double bound, bool nan_is_yes, int64_t yes, int64_t no) const {
    if (!nan_is_yes) return {feature_, false, bound, yes, no};
    return {feature_, true, std::isnan(bound) ? INFINITY : below(-bound), no, yes};
  }

  // For a feature that is no NaN, and members that ascend.
  int64_t among(std::span<const double> members, int64_t yes, int64_t no) {
    if (members.empty()) return no;
    const size_t half = members.size() / 2;
    const int64_t lower = among(members.first(half), yes, no);
    const int64_t higher = among(members.subspan(half + 1), yes, no);
    const int64_t up_to = add(at_most(below(members[half]), false, lower, yes));
    return add(at_most(members[half], false, up_to, higher));
  }

  Test test_for(const TreeNode& node) {
    std::vector<double> values;
    for (const double value : node.values) {
      if (!std::isnan(value)) values.push_back(rounded(value));
    }
    std::ranges::sort(values);
    const bool nan = node.nan_is_true;
    switch (values.empty() && node.mode != Mode::kUnequal ? Mode::kMember : node.mode) {
      case Mode::kAtMost: return at_most(values[0], nan, node.if_true, node.if_false);
      case Mode::kBelow: return at_most(below(values[0]), nan, node.if_true, node.if_false);
      case Mode::kAbove: return at_most(values[0], !nan, node.if_false, node.if_true);
      case Mode::kAtLeast: return at_most(below(values[0]), !nan, node.if_false, node.if_true);
      case Mode::kUnequal:
        return at_most(INFINITY, false, among(values, node.if_false, node.if_true), node.if_true);
      default:
        return at_most(INFINITY, false, among(values, node.if_true, node.if_false),
                       nan ? node.if_true : node.if_false);
    }
  }

  DType dtype_;
  std::vector<Test> all_;
  int64_t feature_ = 0;
};

// The most steps from each root to a leaf.
Dims depths_of(const std::vector<Test>& tests, const Dims& roots) {
  Dims depths(tests.size(), kNone);
  const auto depth_of = [&](const auto& self, int64_t index, int64_t above) -> int64_t {
    if (above > kDeepest) throw unsupported("a tree has a cycle, or is deeper than ", kDeepest);
    const Test& test = tests[index];
    if (depths[index] == kNone)
      depths[index] = test.yes == kNone ? 0
                                        : 1 + std::max(self(self, test.yes, above + 1),
                                                       self(self, test.no, above + 1));
    return depths[index];
  };
  Dims of_roots;
  for (const int64_t root : roots) of_roots.push_back(depth_of(depth_of, root, 0));
  return of_roots;
}

// Tree by tree and level by level, with a test's two successors side by side.
struct Tables {
  Tables(const Forest& forest, const std::vector<Test>& tests, int64_t width) {
    const double no_vote = forest.combine == "sum"   ? 0
                           : forest.combine == "min" ? INFINITY
                                                     : -INFINITY;
    Dims made(tests.size(), kNone);  // Of a test its successors' place, and of a leaf its row.
    for (const int64_t root : forest.roots) {
      roots.push_back(std::ssize(columns));
      for (std::deque<int64_t> waiting{root}; !waiting.empty(); waiting.pop_front()) {
        const Test& test = tests[waiting.front()];
        int64_t& own = made[waiting.front()];
        const bool is_leaf = test.yes == kNone;
        if (own == kNone && is_leaf) {
          own = std::ssize(values) / forest.targets;
          add_votes(forest, forest.nodes[waiting.front()], no_vote);
        } else if (own == kNone) {
          own = std::ssize(columns) + std::ssize(waiting);
          waiting.insert(waiting.end(), {test.yes, test.no});
        }
        // A leaf's answer is always no, which leads back to it.
        successors.push_back(is_leaf ? std::ssize(columns) - 1 : own);
        columns.push_back(test.feature + (test.negates ? width : 0));
        thresholds.push_back(is_leaf ? NAN : test.threshold);
        rows.push_back(is_leaf ? own : 0);
      }
    }
  }

  void add_votes(const Forest& forest, const TreeNode& leaf, double no_vote) {
    if (std::ssize(values) + forest.targets > kMostValues)
      throw unsupported("its leaves times its targets are past the limit of ", kMostValues);
    const auto row = values.insert(values.end(), forest.targets, no_vote);
    for (const auto& [target, weight] : leaf.votes) {
      require(target >= 0 && target < forest.targets, "a leaf votes for ", target, " of ",
              forest.targets);
      double& value = row[target];
      value = forest.combine == "sum"   ? value + weight
              : forest.combine == "min" ? std::min(value, weight)
                                        : std::max(value, weight);
    }
  }

  Dims columns;
  std::vector<double> thresholds;
  Dims successors;
  Dims rows;
  std::vector<double> values;
  Dims roots;
};

// A gather for each level, of all trees at once.
Term walk(const std::vector<Term>& in, const Dims& depths, std::string_view combine) {
  const Term x = in[0];
  const Extent samples = x.extent(0);
  const Term roots = in[6];
  require(x.rank() == 2 && in[5].rank() == 2 && roots.shape() == Shape{std::ssize(depths)} &&
              !depths.empty(),
          "the samples, the values or the roots have the wrong shape");
  for (size_t i = 1; i < in.size(); ++i) {
    require(in[i].dtype() == (i == 2 || i == 5 ? x.dtype() : DType::i32) &&
                (i > 4 || (in[i].rank() == 1 && in[i].shape() == in[1].shape())),
            "table ", i, " has the wrong type or shape");
  }
  require(is_float(x.dtype()) && (combine == "sum" || combine == "min" || combine == "max"),
          "it takes floats, and combines by sum, min or max");
  require(std::ranges::min(depths) >= 0 && std::ranges::max(depths) <= kDeepest,
          "a depth is not from 0 to ", kDeepest);
  const Term starts =
      Term(x.graph(), x.graph().add("iota", {}, {{"shape", Shape{samples}}})).with_last_axis() *
      static_cast<double>(x.dim(1));
  const Term all = x.reshaped({samples * x.extent(1)});
  Term at = roots.op("broadcast", {}, {{"shape", Shape{samples, roots.extent(0)}}});
  for (int64_t level = 0; level < std::ranges::max(depths); ++level) {
    const Term feature = all.at(starts + in[1].at(at).as(DType::i64));
    at = in[3].at(at) + feature.op("less_equal", {in[2].at(at)}).op("not").as(DType::i32);
  }
  return in[5]
      .at(in[4].at(at))
      .op("reduce", {}, {{"kind", combine}, {"axes", Dims{1}}})
      .reshaped({samples, in[5].extent(1)});
}

}  // namespace

Term predict(const Forest& forest, Term samples) {
  require(!forest.roots.empty() && forest.targets > 0, "it has no tree or no target");
  Graph& graph = samples.graph();
  const Tests tests(forest, samples.dtype());
  const Dims depths = depths_of(tests.all(), forest.roots);
  const int64_t width = std::ranges::max(tests.all(), {}, &Test::feature).feature + 1;
  require(samples.extent(1).bounds().max >= width, "the input has ", samples.extent(1),
          " features, and needs ", width);
  const Tables tables(forest, tests.all(), width);
  Term x = samples.columns(0, width);
  if (std::ranges::any_of(tests.all(), &Test::negates)) x = x.beside(-x);
  const auto indices = [&](const Dims& list) {
    return Term(graph, graph.constant(DType::i32, {std::ssize(list)}, list));
  };
  const std::vector<Term> operands{
      x,
      indices(tables.columns),
      x.row(tables.thresholds),
      indices(tables.successors),
      indices(tables.rows),
      x.table({std::ssize(tables.values) / forest.targets, forest.targets}, tables.values),
      indices(tables.roots)};
  if (!graph.has_op("ml.walk_trees")) return walk(operands, depths, forest.combine);
  return x.op("ml.walk_trees", {operands.begin() + 1, operands.end()},
              {{"depths", depths}, {"combine", forest.combine}});
}

Value walk_trees(Graph& graph, const Operands& node, const Context& /*context*/) {
  std::vector<Term> operands;
  operands.reserve(node.input_count());
  for (size_t i = 0; i < node.input_count(); ++i) operands.emplace_back(graph, node.input(i));
  return walk(operands, node.get_ints("depths"), node.get_string("combine"));
}

}  // namespace graft::ml
