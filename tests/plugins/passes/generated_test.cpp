// Passes on graphs that are too many or too large to write down.
#include <gmock/gmock.h>

#include <numeric>

#include "equivalence.hpp"
#include "graft/cxx/graph.hpp"
#include "graph/api.hpp"
#include "graph/text.hpp"
#include "support/samples.hpp"

namespace graft::test {
namespace {

using testing::HasSubstr;
using testing::Not;

// One value that random ops are applied to, one after the other.
class Chain {
 public:
  Chain(uint64_t seed, const Dims& dims)
      : random_(seed), x_(graph_.ref(), store_.add_input("x", {DType::f32, dims})) {}

  void add_view() {
    switch (random_.integer(0, 8)) {
      case 0:
      case 1: return apply("transpose", {{"perm", random_.permutation(x_.rank())}});
      case 2:
      case 3:
      case 4: return regroup();
      case 5: return slice();
      case 6: return gather();
      case 7: return x_.rank() >= 2 ? multiply() : widen();
      default: return widen();
    }
  }

  // The value keeps rank 3.
  void add_layer() {
    switch (random_.integer(0, 9)) {
      case 0: return convolve();
      case 1: return multiply();
      case 2: return apply("relu");
      case 3:
        return apply("pool", {{"kind", random_.pick({"max", "sum", "average"})},
                              {"window", Dims{2}},
                              {"pads_after", Dims{1}}});
      case 4:
        return apply("reduce", {{"kind", random_.pick({"max", "min", "sum", "mean"})},
                                {"axes", Dims{random_.integer(0, 2)}}});
      case 5: {
        Dims dims = x_.dims();
        std::swap(dims[random_.integer(0, 2)], dims[random_.integer(0, 2)]);
        return apply("reshape", {{"shape", dims}});
      }
      default: return scale_or_shift();
    }
  }

  std::string generate(void (Chain::*step)(), int count) {
    for (int i = 1; i <= count; ++i) {
      (this->*step)();
      if (i == count || random_.chance(0.05)) store_.add_output(concat('y', i), x_.id());
    }
    return graph_.to_text();
  }

 private:
  void apply(std::string_view op, const Attributes& attributes = {}) {
    x_ = graph_.add(op, {x_}, attributes);
  }

  Value constant(const Dims& dims, double low = -1) {
    return graph_.constant(DType::f32, dims, random_.tensor(DType::f32, dims, low, 1.5).numbers());
  }

  // Merges two neighbouring axes, splits one, or adds one of extent 1.
  void regroup() {
    Dims dims = x_.dims();
    const auto axis = dims.begin() + random_.integer(0, x_.rank() - 1);
    if (axis + 1 != dims.end() && (dims.size() > 4 || random_.chance(0.5))) {
      axis[1] *= axis[0];
      dims.erase(axis);
    } else {
      const int64_t factor = std::gcd(*axis, random_.pick({1, 2, 3}));
      *axis /= factor;
      dims.insert(axis, factor);
    }
    apply("reshape", {{"shape", dims}});
  }

  void slice() {
    Dims shape = x_.dims();
    Dims starts(shape.size(), 0);
    Dims steps(shape.size(), 1);
    const int64_t axis = random_.integer(0, x_.rank() - 1);
    starts[axis] = random_.integer(0, shape[axis] - 1);
    steps[axis] = random_.pick({1, 2, -1});
    const int64_t room = steps[axis] > 0 ? shape[axis] - 1 - starts[axis] : starts[axis];
    shape[axis] = random_.chance(0.5) ? 1 : (room / std::abs(steps[axis])) + 1;
    apply("slice", {{"starts", starts}, {"shape", shape}, {"steps", steps}});
  }

  void gather() {
    const int64_t axis = random_.integer(0, x_.rank() - 1);
    Dims indices(random_.integer(1, 3));
    for (int64_t& index : indices) index = random_.integer(-x_.dim(axis), x_.dim(axis) - 1);
    const Value list = graph_.constant(DType::i64, {std::ssize(indices)}, indices);
    x_ = graph_.add("gather", {x_, list}, {{"axis", axis}});
  }

  void widen() {
    Dims dims = x_.dims();
    for (int64_t& extent : dims) extent = extent == 1 ? random_.pick({1, 1, 2}) : extent;
    apply("broadcast", {{"shape", dims}});
  }

  void multiply() {
    x_ = graph_.add("matmul", {x_, constant({x_.dim(-1), random_.pick({2, 4, 6})})});
  }

  void convolve() {
    const int64_t channels = x_.dim(1);
    const int64_t groups = std::gcd(channels, random_.pick({1, 2, 3}));
    const bool is_transposed = random_.chance(0.3);
    const int64_t taps = std::min<int64_t>(2, x_.dim(2));
    const Dims weights =
        is_transposed ? Dims{channels, 2, taps} : Dims{2 * groups, channels / groups, taps};
    x_ = graph_.add(
        is_transposed ? "conv_transpose" : "conv",
        {x_, constant(weights), random_.chance(0.5) ? constant({2 * groups}) : Value()},
        {{"groups", groups}, {"pads_before", Dims{is_transposed ? 0 : random_.integer(0, 1)}}});
  }

  void scale_or_shift() {
    const int64_t axis = random_.pick({1, 1, 2, 0});
    if (random_.chance(0.25)) {
      const Dims dims{x_.dim(axis)};
      x_ = graph_.add("batch_norm",
                      {x_, constant(dims), constant(dims), constant(dims), constant(dims, 0.5)},
                      {{"axis", axis}, {"epsilon", 1e-3}});
      return;
    }
    Dims dims(3 - axis, 1);
    if (random_.chance(0.8)) dims[0] = x_.dim(axis);
    const std::string_view op = random_.pick({"mul", "mul", "div", "add", "sub"});
    std::vector<Value> operands{x_, constant(dims, op == "div" || random_.chance(0.6) ? 0.5 : -1)};
    if (op != "div" && random_.chance(0.5)) std::swap(operands[0], operands[1]);
    x_ = graph_.add(op, operands);
  }

  Random random_;
  host::Graph store_;
  Graph graph_{host::graph_api(), &store_};
  Value x_;
};

// Returns how many of the graphs the passes changed.
int check_chains(void (Chain::*step)(), const Dims& dims, const PassList& passes,
                 Rounding rounding) {
  int changed = 0;
  for (uint64_t seed = 0; seed < 500; ++seed) {
    const std::string before = Chain(seed, dims).generate(step, 8);
    const std::string after = run_passes(before, passes);
    EXPECT_TRUE(compute_the_same(before, after, rounding)) << before << "became\n" << after;
    changed += after != before ? 1 : 0;
  }
  return changed;
}

TEST(Simplify, KeepsTheNumbersOfRandomChainsOfViews) {
  EXPECT_GT(check_chains(&Chain::add_view, {2, 1, 6, 4}, only("simplify"), Rounding::same), 400);
}

TEST(FoldScaleAxis, KeepsTheNumbersOfRandomChainsOfLayers) {
  EXPECT_GT(
      check_chains(&Chain::add_layer, {2, 6, 4}, only("fold-scale-axis"), Rounding::may_differ),
      100);
}

TEST(Simplify, KeepsTheRoundingOfAHalfProductBelowLevelThree) {
  const std::string text = R"(graft 1
    input %x: f16[2, 2]
    const %b: f16[2] = [1, 2]
    %p = matmul(%x, %x)
    %y = add(%p, %b)
    output y = %y)";
  EXPECT_THAT(run_passes(text, only("simplify"), 2), HasSubstr("add("));
  EXPECT_THAT(run_passes(text, only("simplify"), 3), Not(HasSubstr("add(")));
}

// A graph with 1024 by 1024 zeros of that type as %w.
std::string with_weights(DType dtype, std::string_view nodes) {
  const std::string zeros =
      concat(std::string((((size_t{1} << 20) * byte_width(dtype) * 4) + 2) / 3, 'A'),
             byte_width(dtype) == 2 ? "=" : "==");
  return concat("graft 1\nconst %w: ", dtype, "[1024, 1024] = base64 \"", zeros, "\"\n", nodes,
                "\noutput y = %y");
}

size_t nodes_after_folding(const std::string& text) {
  return host::parse_graph(run_passes(text, only("fold-constants"))).node_count();
}

TEST(FoldConstants, WidensAndTransposesLargeWeights) {
  EXPECT_EQ(nodes_after_folding(with_weights(
                DType::bf16, "%f = cast(%w) {to = f32}\n%y = transpose(%f) {perm = [1, 0]}")),
            0);
}

TEST(FoldConstants, LeavesLargeQuantisedWeightsPacked) {
  EXPECT_EQ(
      nodes_after_folding(with_weights(DType::i8, "%f = cast(%w) {to = f32}\n%y = mul(%f, %f)")),
      2);
}

TEST(FoldConstants, StopsAConstantThatKeepsDoubling) {
  std::string text = "graft 1\nconst %v0: f32[1] = [1]\n";
  for (int i = 0; i < 36; ++i)
    text += concat("%n", i, " = neg(%v", i, ")\n%v", i + 1, " = concat(%v", i, ", %n", i,
                   ") {axis = 0}\n");
  EXPECT_THAT(run_passes(text + "output y = %v36", only("fold-constants")),
              HasSubstr("const %c0: f32[262144]"));
}

}  // namespace
}  // namespace graft::test
