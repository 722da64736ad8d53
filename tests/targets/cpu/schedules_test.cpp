// Each schedule against `reference`, at every vector width, on sizes that divide no tile. A case
// also lists its kernels, so that it keeps testing the schedule and the fusion that it was written
// for.
#include <gmock/gmock.h>

#include <limits>

#include "support/compare.hpp"
#include "targets/graphs.hpp"
#include "targets/knobs.hpp"
#include "targets/schedule_cases.hpp"

namespace graft::test {
namespace {

using testing::Contains;
using testing::Not;
using testing::StartsWith;

std::vector<std::string> computing_kernels(std::vector<std::string> names) {
  std::erase_if(names, [](const std::string& name) {
    return name.starts_with("copy") || name.starts_with("scale weights");
  });
  return names;
}

class Schedule : public testing::TestWithParam<ScheduleCase> {};

TEST_P(Schedule, MatchesReferenceAtEveryWidth) {
  const std::string graph = with_weights(GetParam().graph);
  const embed::Model reference = compile_graph(graph);
  const Tensors inputs = random_inputs(reference);
  const Tensors expected = run_model(reference, inputs);
  std::vector<testing::Matcher<std::string>> kernels;
  for (const std::string& start : GetParam().kernels) kernels.push_back(StartsWith(start));

  for (const auto& [lanes, threads] : {std::pair{4, 3}, {8, 1}, {16, 2}}) {
    SCOPED_TRACE(concat(lanes, " lanes"));
    const Profiled actual = run_profiled(compile_graph(graph, on_cpu(lanes, threads)), inputs);
    EXPECT_TRUE(is_close(actual.outputs, expected));
    EXPECT_THAT(computing_kernels(actual.kernels), testing::ElementsAreArray(kernels));
  }
}

TEST_P(Schedule, MatchesReferenceWithOtherKnobs) {
  const auto has_no_knobs = testing::AnyOf("layer_norm", "softmax");
  if (testing::Value(GetParam().kernels, testing::Each(has_no_knobs))) return;
  expect_right_with_other_knobs(with_weights(GetParam().graph), on_cpu(8, 2));
}

INSTANTIATE_TEST_SUITE_P(Cpu, Schedule, testing::ValuesIn(kScheduleCases),
                         [](const auto& info) { return info.param.name; });

constexpr const char* kWinogradLayer = R"(
input %x: f32[1, 32, 20, 20]
weights %w: 32 32 3 3
%y = conv(%x, %w) {pads_before = [1, 1], pads_after = [1, 1]}
output y = %y)";

struct Layer {
  const char* name;
  const char* input;
  const char* weights;
  const char* attributes;
  const char* kernel = "winograd";
};

std::string graph_of(const Layer& layer) {
  return with_weights(concat("\ninput %x: f32[", layer.input, "]\nweights %w: ", layer.weights,
                             "\n%y = conv(%x, %w) {", layer.attributes, "}\noutput y = %y"));
}

class Convolution : public testing::TestWithParam<Layer> {};

TEST_P(Convolution, IsWithinItsErrorAndKeepsInfinitiesAndNanWhereThePlainOneHasThem) {
  const std::string graph = graph_of(GetParam());
  const embed::Model model = compile_graph(graph, on_cpu(16, 2));
  Tensors inputs = random_inputs(model);
  const Profiled actual = run_profiled(model, inputs);
  EXPECT_THAT(actual.kernels, Contains(StartsWith(GetParam().kernel)));
  EXPECT_TRUE(is_close(actual.outputs[0], run_graph(graph, inputs)[0]));

  const int64_t count = inputs[0].size();
  inputs[0].set(count / 7, std::numeric_limits<double>::infinity());
  inputs[0].set(count / 3, std::numeric_limits<double>::quiet_NaN());
  inputs[0].set(count - 1, -std::numeric_limits<double>::infinity());
  EXPECT_TRUE(is_close(run_model(model, inputs), run_graph(graph, inputs)));
}

TEST_P(Convolution, MatchesReferenceWithOtherPlansAndKnobs) {
  expect_right_with_other_knobs(graph_of(GetParam()), on_cpu(16, 2), 3);
}

INSTANTIATE_TEST_SUITE_P(
    Cpu, Convolution,
    testing::Values(
        Layer{"of_3x3", "1, 32, 20, 20", "32 32 3 3", "pads_before = [1, 1], pads_after = [1, 1]"},
        Layer{"of_5x5", "1, 32, 17, 19", "33 32 5 5", "pads_before = [2, 1], pads_after = [2, 3]"},
        Layer{"of_7x7", "1, 32, 16, 17", "32 32 7 7", "pads_before = [3, 3], pads_after = [3, 3]"},
        Layer{"of_1x7", "1, 64, 9, 23", "48 64 1 7", "pads_before = [0, 3], pads_after = [0, 3]"},
        Layer{"of_a_line", "2, 64, 201", "48 64 5", "pads_before = [2], pads_after = [1]"},
        Layer{"strided", "1, 64, 33, 31", "64 64 5 5", "strides = [2, 2], pads_before = [2, 2]"},
        Layer{"dilated", "1, 48, 25, 27", "48 48 3 3", "dilations = [2, 3], pads_after = [2, 3]"},
        Layer{"grouped", "1, 96, 20, 21", "96 32 3 3", "groups = 3, pads_before = [1, 1]"},
        Layer{"narrow_groups", "1, 40, 13, 15", "40 4 3 3", "groups = 10, pads_before = [1, 1]",
              "group"},
        Layer{"mostly_padding", "1, 64, 14, 15", "32 64 3 3",
              "dilations = [12, 13], pads_before = [12, 13], pads_after = [12, 13]",
              "conv 3x3 110x32x64"}),
    [](const auto& info) { return info.param.name; });

TEST(Winograd, IsLeftToLevelThree) {
  const embed::Model model = compile_graph(with_weights(kWinogradLayer), on_cpu(0, 1, 2));
  EXPECT_THAT(run_profiled(model, random_inputs(model)).kernels,
              Not(Contains(StartsWith("winograd"))));
}

// The image between the two is too large for any second-level cache.
TEST(Fusion, ConvolutionFeedsAWindowLineByLine) {
  for (
      const char* window :
      {R"(conv(%r, %d) {groups = 52, strides = [2, 1], dilations = [2, 1], pads_before = [3, 1], pads_after = [1, 1]})",
       R"(pool(%r) {kind = "max", window = [2, 3], strides = [3, 2], pads_before = [1, 0]})"}) {
    const std::string graph = with_weights(concat(R"(
input %x: f32[2, 3, 99, 167]
weights %w: 52 3 1 2
weights %b: 52
weights %d: 52 1 3 3
%c = conv(%x, %w, %b)
%r = relu(%c)
%y = )",
                                                  window, "\noutput y = %y"));
    const embed::Model reference = compile_graph(graph);
    const Tensors inputs = random_inputs(reference);
    const Tensors expected = run_model(reference, inputs);
    for (const auto& [lanes, threads] : {std::pair{4, 1}, {16, 3}}) {
      const Profiled actual = run_profiled(compile_graph(graph, on_cpu(lanes, threads)), inputs);
      EXPECT_THAT(computing_kernels(actual.kernels),
                  testing::ElementsAre(testing::HasSubstr(" + ")));
      EXPECT_TRUE(is_close(actual.outputs, expected));
    }
    expect_right_with_other_knobs(graph, on_cpu(4, 2));
  }
}

TEST(PoorKnobs, GiveTheSmallestTileAndTheSameAnswer) {
  const std::string graph = with_weights(kWinogradLayer);
  Settings settings = on_cpu(8);
  settings.config["kernelgen.poor_knobs"] = "true";
  const embed::Model model = compile_graph(graph, settings);
  const Tensors inputs = random_inputs(model);
  const Profiled actual = run_profiled(model, inputs);
  EXPECT_THAT(actual.kernels, Contains(testing::ContainsRegex("^winograd .* tile 1x8")));
  EXPECT_TRUE(is_close(actual.outputs, run_graph(graph, inputs)));
}

TEST(Concat, OfAGrowingListCopiesNothing) {
  const std::string graph = with_weights(R"(
input %x: f32[7, 5]
weights %u: 5 3
weights %v: 3 4
weights %w: 7 2
%a = matmul(%x, %u)
%b = matmul(%a, %v)
%ab = concat(%a, %b) {axis = 1}
%c = matmul(%ab, %w)
%y = concat(%a, %b, %c) {axis = 1}
output y = %y)");
  const embed::Model model = compile_graph(graph, on_cpu(0));
  const Tensors inputs = random_inputs(model);
  const Profiled actual = run_profiled(model, inputs);
  EXPECT_THAT(actual.kernels, testing::Each(StartsWith("matmul")));
  EXPECT_TRUE(is_close(actual.outputs, run_graph(graph, inputs)));
}

TEST(Reduce, KeepsItsPrecisionOverMillionsOfTerms) {
  constexpr int64_t kRows = 3'000'000;
  const std::string graph = concat("graft 1\ninput %x: f32[", kRows, R"(, 2]
%y = reduce(%x) {kind = "mean", axes = [0]}
output y = %y
)");
  const Tensors actual =
      run_graph(graph, {f32({kRows, 2}, std::vector<double>(2 * kRows, 0.1))}, on_cpu(0));
  EXPECT_TRUE(is_close(actual[0], f32({1, 2}, {0.1, 0.1}), {.of_scale = 1e-6}));
}

}  // namespace
}  // namespace graft::test
