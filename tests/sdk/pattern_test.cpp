#include "graft/cxx/pattern.hpp"

#include "host/graph/sample.hpp"

namespace graft::test {
namespace {

using namespace pattern;
using testing::ElementsAre;

TEST(Pattern, TriesCommutativeOperandsInBothOrdersAndOthersInOne) {
  const Sample sample(R"(
    input %x: f32[2]
    const %two: f32[] = [2]
    %a = sub(%x, %two)
    %y = mul(%two, %a)
    output y = %y)");
  const Pattern x = any();
  const Match match = ((x - near(2)) * near(2)).match(sample.output());
  EXPECT_EQ(match[x], sample.input());
  EXPECT_THAT(match.nodes(), ElementsAre(sample.first("mul"), sample.first("sub")));
  EXPECT_FALSE(((near(2) - x) * near(2)).match(sample.output()));
}

TEST(Pattern, TakesBackAChoiceThatALaterPartRulesOut) {
  const Sample sample(
      "input %a: f32[] input %b: f32[] %s = add(%a, %b) %y = div(%s, %b) output y = %y");
  const Pattern x = any();
  const Pattern y = any();
  EXPECT_EQ(((x + y) / x).match(sample.output())[y], sample.input(0));
  EXPECT_FALSE(((x + x) / y).match(sample.output()));
}

TEST(Pattern, RefusesAnInnerValueThatOthersReadUnlessItIsShared) {
  const Sample sample("input %x: f32[] %a = exp(%x) %y = neg(%a) output y = %y output a = %a");
  const Pattern inner = op("exp", {any()});
  EXPECT_FALSE(op("neg", {inner}).match(sample.output()));
  EXPECT_TRUE(op("neg", {inner.shared()}).match(sample.output()));
  EXPECT_THAT(op("neg", {inner | any()}).match(sample.output()).nodes(),
              ElementsAre(sample.first("neg")));
}

TEST(Pattern, MatchesOptionalOperandsAndTestsAttributes) {
  const Sample sample(R"(
    input %x: f32[1, 2, 1]
    input %b: f32[1]
    %plain = conv(%x, %x) {strides = [2]}
    %biased = conv(%x, %x, %b)
    output plain = %plain
    output biased = %biased)");
  const Pattern bias = any();
  const Pattern conv = op("conv", {any(), any(), optional(bias)});
  EXPECT_TRUE(conv.match(sample.output(0)));
  EXPECT_FALSE(conv.match(sample.output(0))[bias]);
  EXPECT_EQ(conv.match(sample.output(1))[bias], sample.input(1));
  EXPECT_FALSE(op("conv", {any(), any()}).match(sample.output(1)));
  const Pattern strided =
      conv.where_node([](Node node) { return node.get_ints("strides")[0] > 1; });
  EXPECT_TRUE(strided.match(sample.output(0)));
  EXPECT_FALSE(strided.match(sample.output(1)));
}

TEST(Pattern, JudgesNearnessByTheElementType) {
  Sample sample("");
  const Pattern third = near(1.0 / 3);
  EXPECT_TRUE(third.match(sample.graph.scalar(DType::f16, 0.3333)));
  EXPECT_FALSE(third.match(sample.graph.scalar(DType::f32, 0.3333)));
  EXPECT_FALSE(third.match(sample.graph.constant(DType::f32, {2}, std::vector{1.0 / 3, 1.0})));
}

}  // namespace
}  // namespace graft::test
