// Open dimensions, sizes that depend on the data, and control flow that is left to the run.
#include <gmock/gmock.h>

#include "plugins/onnx/models.hpp"
#include "support/compare.hpp"
#include "support/samples.hpp"

namespace graft::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// In the shape of an input, these stand for the dimensions "n" and "m".
constexpr int64_t kN = -1;
constexpr int64_t kM = -2;

std::string open_model(std::string_view body, const std::vector<Dims>& shapes,
                       size_t output_count = 1) {
  Tensors inputs;
  for (const Dims& shape : shapes) inputs.push_back({.dims = shape});
  ::onnx::ModelProto model = make_model(body, inputs, 21, output_count);
  for (::onnx::ValueInfoProto& input : *model.mutable_graph()->mutable_input()) {
    for (auto& dim : *input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim()) {
      if (dim.dim_value() < 0) dim.set_dim_param(dim.dim_value() == kN ? "n" : "m");
    }
  }
  return model.SerializeAsString();
}

Tensors inputs_at(const std::vector<Dims>& shapes, int64_t n, int64_t m) {
  Random random(n);
  Tensors inputs;
  for (Dims dims : shapes) {
    std::ranges::replace(dims, kN, n);
    std::ranges::replace(dims, kM, m);
    inputs.push_back(random.tensor(DType::f32, dims));
  }
  return inputs;
}

std::string optimized(std::string_view content, const embed::CompileOptions& options) {
  embed::PassContext context = make_context(shared_session(), {.opt_level = 3});
  const embed::Scope scope(context);
  return shared_session().open_memory(content).optimize(options);
}

struct OpenCase {
  std::string name;
  std::vector<Dims> shapes;
  std::string body;
  bool is_measured = false;

  friend void PrintTo(const OpenCase& open, std::ostream* stream) { *stream << open.name; }
};

// Constants that the cases share, and the extents of the first input as s, s0 and s1.
std::string with_shape(std::string_view nodes, std::string_view constants = "") {
  return concat(
      "<int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] back = {-1}, "
      "int64[1] far = {9223372036854775807}, int64 i0 = {0}, int64 i1 = {1}, int64 i2 = {2}",
      constants.empty() ? "" : ", ", constants,
      "> { s = Shape(a) s0 = Gather(s, zero) s1 = Gather(s, one) ", nodes, " }");
}

std::string slice(int64_t start, int64_t end, int64_t step) {
  return with_shape("y = Slice(a, from, to, zero, by)",
                    concat("int64[1] from = {", start, "}, int64[1] to = {", end,
                           "}, int64[1] by = {", step, "}"));
}

std::string resize(std::string_view attributes, std::string_view scales) {
  return concat("<float[2] k = {", scales, "}> { y = Resize <", attributes, "> (a, _, k) }");
}

std::vector<OpenCase> open_cases() {
  const std::vector<Dims> matrix{{kN, kM}};
  const std::vector<Dims> line{{1, 1, kN}};
  return {
      {"ReshapeInfersAnExtent",
       {{kN, kM, 6}},
       with_shape("t = Concat <axis = 0> (s0, back, two) y = Reshape(a, t)")},
      {"ReshapeChecksWhatMayNotDivide", matrix,
       with_shape("t = Concat <axis = 0> (back, two) y = Reshape(a, t)")},
      {"ExpandAsPyTorchWritesIt",
       {{kN, kM}, {1, kM}},
       with_shape("t = Concat <axis = 0> (s0, back) keeps = Equal(t, back) u = Where(keeps, one, "
                  "t) y = Expand(b, u)")},
      {"ACausalMask", matrix,
       with_shape(
           "t = Concat <axis = 0> (s0, s1) full = ConstantOfShape <value = float[1] {3}> (t) "
           "d = Sub(s1, s0) k = Squeeze(d) mask = Trilu(full, k) y = Add(a, mask)")},
      {"RangesInBothDirections", matrix,
       with_shape("n = Gather(s, i0) m = Gather(s, i1) down = Neg(i2) p = Range(n, m, i2) q = "
                  "Range(n, m, down) "
                  "y = Concat <axis = 0> (p, q)")},
      {"ExtentsAsData", matrix,
       with_shape("c = Size(a) d = Sub(s0, s1) e = Mul(c, d) f = Cast <to = 1> (e) y = Mul(a, f)")},
      {"ExactFloatsDecideAShape", matrix,
       with_shape("f = Cast <to = 1> (s) h = Div(f, three) c = Ceil(h) t = Cast <to = 7> (c) y = "
                  "ConstantOfShape(t)",
                  "float three = {3}")},
      {"RoundedFloatsDecideAShape", matrix,
       with_shape("f = Cast <to = 1> (s) h = Sqrt(f) t = Cast <to = 7> (h) y = ConstantOfShape(t)"),
       true},
      {"AReshapeToARoundedShape", matrix,
       with_shape("f = Cast <to = 1> (s0) h = Sqrt(f) r = Cast <to = 7> (h) t = Concat <axis = 0> "
                  "(back, r) y = Reshape(a, t)"),
       true},
      {"ASliceFromARoundedPosition", matrix,
       with_shape("f = Cast <to = 1> (s1) h = Cos(f) g = Mul(h, f) t = Cast <to = 7> (g) y = "
                  "Slice(a, t, far, zero)"),
       true},
      {"ASliceOfTheLast", matrix, slice(-2, INT64_MAX, 1)},
      {"ASliceOfTheMiddle", matrix, slice(1, -1, 2)},
      {"ASliceOfTheFirst", matrix, slice(2, 5, 1)},
      {"AReversingSlice", matrix, slice(-1, -INT64_MAX, -1)},
      {"ASliceBackwards", matrix, slice(4, -6, -2)},
      {"ASliceFromADifference", matrix, with_shape("d = Sub(s1, s0) y = Slice(a, d, s1, zero)")},
      {"TheLastRowBroadcasts", matrix, with_shape("t = Slice(a, back, far, zero) y = Add(a, t)")},
      {"ATableOfPositions",
       {{kN, 2}, {6, 2}},
       with_shape("t = Slice(b, zero, s0, zero) y = Add(a, t)")},
      {"TheLastElement", matrix, with_shape("i = Neg(i1) y = Gather <axis = 1> (a, i)")},
      {"ASplitInUnequalParts", matrix,
       "{ p, q = Split <num_outputs = 2> (a) y = Concat <axis = 0> (q, p) }"},
      {"TileByAnExtent", matrix, with_shape("t = Concat <axis = 0> (s1, two) y = Tile(a, t)")},
      {"PadToAMultiple", matrix,
       with_shape("r = Mod(s0, four) p = Sub(two, r) t = Concat <axis = 0> (one, zero, p, s0) y = "
                  "Pad(a, t)",
                  "int64[1] four = {4}")},
      {"PadByRepeatingTheEdge", matrix,
       R"(<int64[4] p = {2, 0, 1, 3}> { y = Pad <mode = "edge"> (a, p) })"},
      {"PadByReflecting",
       {{kN, 2}},
       R"(<int64[4] p = {2, 0, 1, 0}> { t = Concat <axis = 0> (a, a, a) y = Pad <mode = "reflect"> (t, p) })"},
      {"GatherElementsAtTheLargest", matrix,
       "{ i = ArgMax <axis = 0, select_last_index = 1> (a) y = GatherElements(a, i) }"},
      {"AConvolutionWithSamePadding",
       {{1, 1, kN}, {2, 1, 4}},
       R"({ y = Conv <auto_pad = "SAME_LOWER", strides = [3]> (a, b) })"},
      {"ATransposedConvolution",
       {{1, 1, kN}, {1, 2, 3}},
       R"({ y = ConvTranspose <auto_pad = "SAME_UPPER", strides = [2]> (a, b) })"},
      {"APoolThatRoundsUp", line,
       "{ y = MaxPool <kernel_shape = [2], strides = [3], pads = [1, 1], ceil_mode = 1> (a) }"},
      {"AnAverageThatCountsItsPadding", line,
       "{ y = AveragePool <kernel_shape = [3], pads = [1, 1], count_include_pad = 1> (a) }"},
      {"NearestResize", matrix, resize(R"(mode = "nearest")", "2, 1.5")},
      {"LinearResize", matrix, resize(R"(mode = "linear")", "1.25, 3")},
      {"CubicResize", matrix,
       resize(R"(mode = "cubic", coordinate_transformation_mode = "pytorch_half_pixel")", "1, 0.6"),
       true},
      {"ResizeToAnotherShape",
       {{kN, 3}, {kM, kN}},
       R"({ t = Shape(b) y = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (a, _, _, t) })"},
      {"AttentionOverACache",
       {{1, kN, 4}, {1, kM, 4}},
       "{ k = Concat <axis = 1> (b, a) t = Transpose <perm = [0, 2, 1]> (k) p = MatMul(a, t) w = "
       "Softmax(p) y = MatMul(w, k) }"},
  };
}

class OnnxOpen : public testing::TestWithParam<OpenCase> {};

TEST_P(OnnxOpen, AgreesWithACompileForEachShape) {
  const auto& [name, shapes, body, is_measured] = GetParam();
  const std::string content = open_model(body, shapes);
  const embed::Model model = compile_graph(content, {.opt_level = 3});
  EXPECT_EQ(optimized(content, {.opens_all_dimensions = true}).find("measure") != std::string::npos,
            is_measured);

  int agreed = 0;
  for (const auto& [n, m] : {std::pair{1, 1}, {2, 7}, {3, 2}, {4, 4}, {5, 6}, {9, 3}}) {
    const Tensors inputs = inputs_at(shapes, n, m);
    Tensors expected;
    const Error refusal = error_of([&] {
      expected = run_model(compile_for(shared_session().open_memory(content), inputs), inputs);
    });
    if (refusal.code() != GRAFT_OK) {
      EXPECT_EQ(error_of([&] { run_model(model, inputs); }).code(), GRAFT_INVALID_INPUT)
          << refusal.what();
      continue;
    }
    EXPECT_TRUE(is_close(run_model(model, inputs), expected, {.absolute = 1e-5}))
        << n << " by " << m;
    ++agreed;
  }
  EXPECT_GE(agreed, 3);
}

INSTANTIATE_TEST_SUITE_P(Shapes, OnnxOpen, testing::ValuesIn(open_cases()),
                         testing::PrintToStringParamName());

TEST(OnnxOpenDimensions, ThatHaveToAgreeAreCheckedAndMerged) {
  const std::vector<Dims> shapes{{kN}, {kM}};
  const std::string content = open_model("{ t = Concat <axis = 0> (a, a) y = Add(t, b) }", shapes);
  EXPECT_THAT(optimized(content, {.opens_all_dimensions = true}), Not(HasSubstr("slice")));
  const embed::Model model = compile_graph(content);
  EXPECT_EQ(run_model(model, inputs_at(shapes, 2, 4))[0].dims, Dims{4});
  EXPECT_THAT(error_of([&] { run_model(model, inputs_at(shapes, 2, 5)); }).what(),
              testing::AllOf(HasSubstr("node 'y'"), HasSubstr("does not broadcast"),
                             HasSubstr("with m = 5, n = 2")));
}

// Compiled once and without examples, so that no input is bound to a value.
embed::Model compile_once(std::string_view body, const Tensors& inputs, size_t output_count = 1) {
  return compile_graph(make_model(body, inputs, 21, output_count).SerializeAsString(),
                       {.opt_level = 3});
}

TEST(OnnxDataSizes, NonZeroFindsAnyNumber) {
  const embed::Model model = compile_once("{ y = NonZero(a) }", {counting({2, 2})});
  EXPECT_THAT(run_model(model, {f32({2, 2}, {0, 3, NAN, -0.0})}),
              ElementsAre(i64({2, 2}, {0, 1, 1, 0})));
  EXPECT_THAT(run_model(model, {f32({2, 2}, {0, 0, 0, 0})}), ElementsAre(i64({2, 0}, {})));
}

TEST(OnnxDataSizes, CompressTakesAShorterCondition) {
  const Tensors inputs{counting({2, 3}), flags({2}, {0, 1})};
  EXPECT_THAT(run_model(compile_once("{ y = Compress <axis = -1> (a, b) }", inputs), inputs),
              ElementsAre(f32({2, 1}, {2, 5})));
}

TEST(OnnxDataSizes, UniqueKeepsTheOrderOfFirstOccurrenceOrSorts) {
  const Tensors inputs{f32({4, 2}, {2, 1, 1, 9, 2, 1, 1, 3})};
  EXPECT_THAT(
      run_model(compile_once("{ y, z, w = Unique <axis = 0, sorted = 0> (a) }", inputs, 3), inputs),
      ElementsAre(f32({3, 2}, {2, 1, 1, 9, 1, 3}), i64({3}, {0, 1, 3}), i64({4}, {0, 1, 0, 2})));
  EXPECT_THAT(run_model(compile_once("{ y, p, q, z = Unique(a) }", inputs, 2), inputs),
              ElementsAre(f32({4}, {1, 2, 3, 9}), i64({4}, {4, 2, 1, 1})));
}

TEST(OnnxDataSizes, NonMaxSuppressionDropsOverlapsAndLowScores) {
  const Tensors inputs{f32({1, 3, 4}, {0, 0, 2, 2, 2, 3, 0, 0, 5, 5, 6, 6}),
                       f32({1, 2, 3}, {0.5, 0.9, 0.3, 0.8, 0.1, 0.2}), f32({}, {0.5})};
  const embed::Model model = compile_once(
      "<int64 most = {9}, float least = {0.25}> { y = NonMaxSuppression(a, b, most, c, least) }",
      inputs);
  EXPECT_THAT(run_model(model, inputs), ElementsAre(i64({3, 3}, {0, 0, 1, 0, 0, 2, 0, 1, 0})));
  EXPECT_EQ(run_model(model, {inputs[0], inputs[1], f32({}, {0.7})})[0].dims, (Dims{4, 3}));
}

TEST(OnnxDataSizes, TopKTakesAComputedK) {
  const Tensor x = f32({2, 3}, {1, 3, 2, 6, 5, 4});
  const embed::Model model =
      compile_once("{ k = Abs(b) y, z = TopK(a, k) }", {x, i64({1}, {0})}, 2);
  EXPECT_THAT(run_model(model, {x, i64({1}, {-2})}),
              ElementsAre(f32({2, 2}, {3, 2, 6, 5}), i64({2, 2}, {1, 2, 0, 1})));
  EXPECT_THAT(error_of([&] { run_model(model, {x, i64({1}, {4})}); }).what(),
              HasSubstr("is 4, outside its range 0..3"));
}

TEST(OnnxDataSizes, HundredsOfThemCanBeJoined) {
  std::string body = "{";
  std::string parts = "p0";
  for (int i = 0; i < 300; ++i) body += concat(" p", i, " = NonZero(a)");
  for (int i = 1; i < 300; ++i) parts += concat(", p", i);
  const embed::Model model =
      compile_once(concat(body, " y = Concat <axis = 1> (", parts, ") }"), {counting({2})});
  EXPECT_THAT(run_model(model, {f32({2}, {0, 3})}), ElementsAre(i64({1, 300}, Dims(300, 1))));
}

TEST(OnnxControlFlow, BranchesOnDataGiveDifferentSizes) {
  const embed::Model model = compile_once(R"(<int64 zero = {0}> {
    found = NonZero(a) count = Size(found) none = Equal(count, zero)
    y = If <then_branch = g () => (float a) {},
            else_branch = h () => (float r) { at = Squeeze(found, axes) r = Gather(a, at) }> (none)
    axes = Constant <value = int64[1] {0}> () })",
                                          {counting({3})});
  EXPECT_THAT(run_model(model, {f32({3}, {0, 0, 0})}), ElementsAre(f32({3}, {0, 0, 0})));
  EXPECT_THAT(run_model(model, {f32({3}, {4, 0, 5})}), ElementsAre(f32({2}, {4, 5})));
}

TEST(OnnxControlFlow, ALoopRunsUntilItsDataSaysSo) {
  const embed::Model model = compile_once(R"({
    go = Less(a, b) none = Constant <value = float[0] {}> () axes = Constant <value = int64[1] {0}> ()
    y, z, w = Loop <body = g (int64 i, bool c, float x, float all) => (bool more, float twice, float longer, int64 i) {
      twice = Add(x, x) more = Less(twice, b) row = Unsqueeze(x, axes) longer = Concat <axis = 0> (all, row)
    }> (_, go, a, none) })",
                                          {f32({}, {1}), f32({}, {1})}, 3);
  EXPECT_THAT(run_model(model, {f32({}, {1}), f32({}, {5})}),
              ElementsAre(f32({}, {8}), f32({3}, {1, 2, 4}), i64({3}, {0, 1, 2})));
  EXPECT_THAT(run_model(model, {f32({}, {7}), f32({}, {5})}),
              ElementsAre(f32({}, {7}), f32({0}, {}), i64({0}, {})));
}

TEST(OnnxControlFlow, ALoopWalksAnOpenAxisAndBranchesInside) {
  const embed::Model model = compile_graph(open_model(with_shape(R"(
    y = Loop <body = g (int64 i, bool c) => (bool c, float kept) {
      row = Gather(a, i) odd = Mod(i, i2) negates = Equal(odd, i1)
      kept = If <then_branch = p () => (float r) { r = Neg(row) }, else_branch = q () => (float row) {}> (negates)
    }> (s0, _))"),
                                                      {{kN, kM}}));
  EXPECT_THAT(run_model(model, {counting({3, 2})}), ElementsAre(f32({3, 2}, {1, 2, -3, -4, 5, 6})));
  EXPECT_THAT(run_model(model, {counting({1, 3})}), ElementsAre(counting({1, 3})));
}

}  // namespace
}  // namespace graft::test
