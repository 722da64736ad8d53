// Graphs, subgraphs and functions, and what the importer makes of them.
#include <gmock/gmock.h>

#include "plugins/onnx/example.hpp"
#include "support/compare.hpp"

namespace graft::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kLocal = R"(<domain: "local", opset_import: ["": 21]>)";

constexpr std::string_view kDoublingLoop = R"({
  y, z = Loop <body = step (int64 i, bool go, float x) => (bool go, float twice, int64 i) {
    twice = Add(x, x)
  }> (b, _, a)
})";

std::vector<Example> examples() {
  return {
      {"NodesNeedNotBeSorted", "{ y = Neg(t) t = Add(a, a) }", {counting({1})}, {f32({1}, {-2})}},
      {"UnusedNodesAreNotRefused",
       "{ t = NonZero(a) u = Unknown(t) y = Identity(a) }",
       {counting({1})},
       {counting({1})}},
      {"IfTakesOneBranchAndReadsItsSurroundings",
       R"(<int64 two = {2}> {
            n = Size(a)
            is_pair = Equal(n, two)
            y = If <then_branch = yes () => (float r) { r = Neg(late) },
                    else_branch = no () => (float r) { r = NonZero(a) }> (is_pair)
            late = Add(a, a)
          })",
       {counting({2})},
       {f32({2}, {-2, -4})}},
      {"LoopCarriesAndCollects",
       std::string(kDoublingLoop),
       {f32({}, {1}), i64({}, {3})},
       {f32({}, {8}), i64({3}, {0, 1, 2})}},
      {"LoopWithoutStepsCollectsNothing",
       std::string(kDoublingLoop),
       {f32({}, {1}), i64({}, {0})},
       {f32({}, {1}), i64({0}, {})}},
      {"LoopStopsAtItsCondition",
       R"(<int64 two = {2}> {
            start = Equal(two, two)
            y = Loop <body = step (int64 i, bool go, float x) => (bool more, float twice) {
              more = Less(i, two)
              twice = Add(x, x)
            }> (_, start, a)
          })",
       {f32({}, {1})},
       {f32({}, {8})}},
      {"ScanFollowsAxesAndDirections",
       R"({ y, z = Scan <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                         scan_output_axes = [-1],
                         body = step (float[1] sum, float[1] x) => (float[1] next, float[1] next) {
                           next = Add(sum, x)
                         }> (a, b) })",
       {f32({1}, {10}), counting({1, 3})},
       {f32({1}, {16}), f32({1, 3}, {13, 15, 16})}},
      {"SequencesLiveInsideAModel",
       R"(<int64 first = {0}> {
            parts = SplitToSequence(a)
            fewer = SequenceErase(parts)
            more = SequenceInsert(fewer, a, first)
            y = ConcatFromSequence <axis = 0> (more)
            z = SequenceLength(more)
          })",
       {counting({3})},
       {f32({5}, {1, 2, 3, 1, 2}), i64({}, {3})}},
      {"FunctionsPassAttributesOn",
       concat("{ y = local.Outer <slope = 0.5> (a) z = local.Outer(a) }", kLocal,
              "Outer <slope> (x) => (r) { r = local.Inner <k: float = @slope> (x) }", kLocal,
              "Inner <k> (x) => (r) { r = LeakyRelu <alpha: float = @k> (x) }"),
       {f32({1}, {-100})},
       {f32({1}, {-50}), f32({1}, {-1})}},
      {"FunctionsMayLeaveOutInputs",
       concat("{ y = local.Limit(a, b) }", kLocal,
              "Limit (x, low, high) => (r) { r = Clip(x, low, high) }"),
       {counting({3}), f32({}, {2})},
       {f32({3}, {2, 2, 3})}},
  };
}

INSTANTIATE_TEST_SUITE_P(Structure, OnnxExample, testing::ValuesIn(examples()),
                         testing::PrintToStringParamName());

TEST(OnnxFunctions, HaveDefaultsAndOverloads) {
  const Tensors inputs{f32({1}, {-8})};
  auto model = make_model(concat("{ y = local.F(a) z = local.F(a) }", kLocal,
                                 "F (x) => (r) { r = LeakyRelu <alpha: float = @k> (x) }", kLocal,
                                 "F (x) => (r) { r = Neg(x) }"),
                          inputs, 21, 2);
  // These fields are newer than the classes.
  ::onnx::AttributeProto fallback;
  fallback.set_name("k");
  fallback.set_type(::onnx::AttributeProto::FLOAT);
  fallback.set_f(0.25);
  model.mutable_functions(0)->mutable_unknown_fields()->AddLengthDelimited(
      11, fallback.SerializeAsString());
  model.mutable_functions(1)->mutable_unknown_fields()->AddLengthDelimited(13, "negating");
  model.mutable_graph()->mutable_node(1)->mutable_unknown_fields()->AddLengthDelimited(8,
                                                                                       "negating");
  EXPECT_EQ(run_onnx(model, inputs), (Tensors{f32({1}, {-2}), f32({1}, {8})}));
}

TEST(OnnxImport, FoldsShapeArithmeticAndLeavesNoneOfIt) {
  const std::string text = imported_text(make_model(R"(<int64[1] two = {2}, int64[1] rest = {-1}> {
    rows = Shape <end = 1> (a)
    half = Div(rows, two)
    shape = Concat <axis = 0> (half, rest)
    y = Reshape(a, shape)
  })",
                                                    {counting({4, 3})}));
  EXPECT_THAT(text, HasSubstr("f32[2, 6]"));
  EXPECT_THAT(text, Not(HasSubstr("i64")));
}

TEST(OnnxImport, PrefersViewsToGathers) {
  const std::string text = imported_text(make_model(R"(<int64 last = {-1}, float[2] s = {2, 3}> {
    y = Gather(a, last)
    z = Resize(a, _, s)
  })",
                                                    {counting({3, 3})}, 21, 2));
  EXPECT_THAT(text, HasSubstr("f32[6, 9]"));
  EXPECT_THAT(text, Not(HasSubstr("gather")));
}

TEST(OnnxImport, BindsOnlyInputsThatDecideAShape) {
  const Tensors inputs{counting({2}), i64({2}, {1, 0}), f32({}, {7})};
  const std::string content =
      make_model("{ t = Pad(a, b, c) u = Clip(t, _, c) y = QuantizeLinear(u, c) }", inputs)
          .SerializeAsString();
  const embed::Model model = compile_for(shared_session().open_memory(content), inputs);
  EXPECT_FALSE(model.inputs()[0].bound_value);
  EXPECT_TRUE(model.inputs()[1].bound_value);
  EXPECT_FALSE(model.inputs()[2].bound_value);
}

TEST(OnnxImport, CutsAtNamedValuesBeforeRefusing) {
  const Tensors inputs{counting({2})};
  const auto model = make_model("{ t = Neg(a) y = Bernoulli(t) }", inputs);
  EXPECT_EQ(run_onnx(model, inputs, {}, {.outputs = {"t"}}), Tensors{f32({2}, {-1, -2})});
  EXPECT_THAT(error_of([&] { run_onnx(model, inputs, {}, {.outputs = {"u"}}); }).what(),
              HasSubstr("unknown value or node 'u'"));
}

TEST(OnnxImport, TakesAChainOfTwentyThousandNodesInReverseOrder) {
  constexpr int kLength = 20'000;
  std::string body = "{ y = Identity(t0)";
  for (int i = 0; i < kLength; ++i) body += concat(" t", i, " = Add(t", i + 1, ", a)");
  body += concat(" t", kLength, " = Identity(a) }");
  const Tensors inputs{f32({}, {1})};
  EXPECT_EQ(run_onnx(make_model(body, inputs), inputs), Tensors{f32({}, {kLength + 1})});
}

TEST(OnnxImport, AnIndexPastItsOwnAxisFailsTheRun) {
  // As a flat index, it would still lie inside the tensor.
  const Tensors inputs{counting({2, 2}), i64({1, 1}, {2})};
  const auto model = make_model("{ y = GatherElements <axis = 1> (a, b) }", inputs);
  for (const Settings& settings : all_settings())
    EXPECT_EQ(error_of([&] { run_onnx(model, inputs, settings); }).code(), GRAFT_INVALID_INPUT);
}

}  // namespace
}  // namespace graft::test
