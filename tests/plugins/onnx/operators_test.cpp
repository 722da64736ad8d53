#include <cmath>

#include "plugins/onnx/example.hpp"
#include "support/compare.hpp"
#include "support/system.hpp"

namespace graft::test {

TEST_P(OnnxExample, GivesTheExpectedOutputs) {
  const Example& example = GetParam();
  const auto model =
      make_model(example.body, example.inputs, example.opset, example.outputs.size());
  for (const Settings& settings : all_settings()) {
    EXPECT_TRUE(is_close(run_onnx(model, example.inputs, settings), example.outputs))
        << settings.target << " at level " << settings.opt_level;
  }
}

namespace {

constexpr double kInf = INFINITY;

Tensor u8(const Dims& dims, const Dims& numbers) {
  return Tensor::of_integers(DType::u8, dims, numbers);
}

std::vector<Example> elementwise() {
  return {
      {"LegacyBroadcastLinesUpAtTheAxis",
       "{ y = Add <broadcast = 1, axis = 0> (a, b) }",
       {counting({2, 2}), f32({2}, {10, 20})},
       {f32({2, 2}, {11, 12, 23, 24})},
       6},
      {"LegacyPReluHasASlopeForEachChannel",
       "{ y = PRelu(a, b) }",
       {f32({1, 2, 2}, {-1, -1, -1, 1}), f32({2}, {2, 3})},
       {f32({1, 2, 2}, {-2, -2, -3, 1})},
       6},
      {"ModTakesTheSignOfTheDivisor",
       "{ y = Mod(a, b) z = Mod <fmod = 1> (a, b) }",
       {i64({3}, {-7, 7, -6}), i64({3}, {3, -3, 3})},
       {i64({3}, {2, -2, 0}), i64({3}, {-1, 1, 0})}},
      {"PowKeepsTheTypeOfTheBase",
       "{ y = Pow(a, b) }",
       {i64({2}, {9, 2}), f32({2}, {0.5, 3})},
       {i64({2}, {3, 8})}},
      {"SoftplusDoesNotOverflow",
       "{ y = Softplus(a) }",
       {f32({3}, {200, -kInf, 0})},
       {f32({3}, {200, 0, std::log(2)})}},
      {"ClipWithCrossedBoundsGivesTheUpperOne",
       "<float low = {2}, float high = {1}> { y = Clip(a, low, high) }",
       {f32({2}, {0, 5})},
       {f32({2}, {1, 1})}},
      {"HalfPrecisionSumRoundsOnce",
       "{ y = Sum(a, b, b) }",
       {Tensor::of(DType::f16, {}, {2048}), Tensor::of(DType::f16, {}, {1})},
       {Tensor::of(DType::f16, {}, {2050})}},
      {"HardmaxFlattensBeforeOpset13",
       "{ y = Hardmax(a) }",
       {f32({1, 2, 2}, {1, 3, 3, 2})},
       {f32({1, 2, 2}, {0, 1, 0, 0})},
       11},
  };
}

std::vector<Example> movement() {
  return {
      {"ReshapeInfersBesideACopiedZero",
       "<int64[2] s = {0, -1}> { y = Reshape(a, s) }",
       {f32({0, 2, 3}, {})},
       {f32({0, 6}, {})}},
      {"SliceClampsExtremeBoundsAndSteps",
       "{ y = Slice(a, b, c, _, c) }",
       {counting({4}), i64({1}, {INT64_MAX}), i64({1}, {INT64_MIN})},
       {f32({1}, {4})}},
      {"SplitLeavesTheLastPartShort",
       "{ y, z = Split <num_outputs = 2> (a) }",
       {counting({3})},
       {f32({2}, {1, 2}), f32({1}, {3})}},
      {"PadReflectsMoreThanOnce",
       R"(<int64[2] p = {4, 0}> { y = Pad <mode = "reflect"> (a, p) })",
       {counting({3})},
       {f32({7}, {1, 2, 3, 2, 1, 2, 3})}},
      {"NegativePadsCrop",
       "<int64[2] p = {-1, 1}> { y = Pad(a, p, b) }",
       {counting({3}), f32({}, {9})},
       {f32({3}, {2, 3, 9})}},
      {"TileRepeatsWholeAxes",
       "<int64[2] r = {1, 2}> { y = Tile(a, r) }",
       {counting({2, 2})},
       {f32({2, 4}, {1, 2, 1, 2, 3, 4, 3, 4})}},
      {"DepthToSpaceHasTwoOrders",
       R"({ y = DepthToSpace <blocksize = 2> (a)
            z = DepthToSpace <blocksize = 2, mode = "CRD"> (a) })",
       {counting({1, 8, 1, 1})},
       {f32({1, 2, 2, 2}, {1, 3, 5, 7, 2, 4, 6, 8}), counting({1, 2, 2, 2})}},
      {"TriluShiftsItsDiagonal",
       "{ y = Trilu <upper = 0> (a, b) }",
       {counting({2, 2}), i64({}, {-1})},
       {f32({2, 2}, {0, 0, 3, 0})}},
      {"GatherElementsWrapsOnItsOwnAxis",
       "{ y = GatherElements <axis = 1> (a, b) }",
       {counting({2, 3}), i64({2, 1}, {-1, -3})},
       {f32({2, 1}, {3, 4})}},
      {"GatherNDKeepsBatchAxes",
       "{ y = GatherND <batch_dims = 1> (a, b) }",
       {counting({2, 2}), i64({2, 1}, {1, 0})},
       {f32({2}, {2, 3})}},
      {"ScatterNDAddsRepeatedRows",
       R"({ y = ScatterND <reduction = "add"> (a, b, a) })",
       {counting({2, 2}), i64({2, 1}, {-1, 1})},
       {f32({2, 2}, {1, 2, 7, 10})}},
      {"TensorScatterWrapsAround",
       R"({ y = TensorScatter <mode = "circular"> (a, b, c) })",
       {counting({1, 3, 1}), f32({1, 2, 1}, {8, 9}), i64({1}, {2})},
       {f32({1, 3, 1}, {9, 2, 8})},
       24},
      {"RangeCountsDown",
       "{ y = Range(a, b, c) }",
       {i64({}, {5}), i64({}, {0}), i64({}, {-2})},
       {i64({3}, {5, 3, 1})}},
      {"OneHotWrapsNegativeIndices",
       "<int64 n = {2}, float[2] v = {0, 7}> { y = OneHot(a, n, v) }",
       {i64({2}, {-1, 5})},
       {f32({2, 2}, {0, 7, 0, 0})}},
  };
}

std::vector<Example> reductions() {
  return {
      {"ReduceWithoutAxesMayDoNothing",
       "{ y = ReduceSumSquare <noop_with_empty_axes = 1> (a) z = ReduceSum <keepdims = 0> (a) }",
       {counting({2})},
       {f32({2}, {1, 4}), f32({}, {3})}},
      {"LogSumExpSurvivesLargeAndInfiniteValues",
       "{ y = ReduceLogSumExp <axes = [1]> (a) }",
       {f32({2, 2}, {500, 0, -kInf, -kInf})},
       {f32({2, 1}, {500, -kInf})},
       13},
      {"ArgMaxBreaksTiesEitherWay",
       "{ y = ArgMax(a) z = ArgMax <select_last_index = 1> (a) }",
       {f32({3}, {2, 2, 1})},
       {i64({1}, {0}), i64({1}, {1})}},
      {"CumSumRunsBackwardsExclusively",
       "<int64 axis = {0}> { y = CumSum <exclusive = 1, reverse = 1> (a, axis) }",
       {counting({3})},
       {f32({3}, {5, 3, 0})}},
      {"EinsumTakesDiagonalsAndSortsItsOutput",
       R"({ y = Einsum <equation = "ii"> (a) z = Einsum <equation = "kj, jb"> (a, a) })",
       {counting({2, 2})},
       {f32({}, {5}), f32({2, 2}, {7, 15, 10, 22})}},
      {"EinsumOfBytesWraps",
       R"({ y = Einsum <equation = "i, i"> (a, a) })",
       {u8({2}, {16, 3})},
       {u8({}, {9})}},
      {"MatMulOfVectorsIsAScalar", "{ y = MatMul(a, a) }", {counting({3})}, {f32({}, {14})}},
      {"GemmIgnoresCWhenBetaIsZero",
       "{ y = Gemm <beta = 0.0> (a, a, b) }",
       {f32({1, 1}, {3}), f32({1}, {NAN})},
       {f32({1, 1}, {9})}},
      {"DetPivotsPastAZero",
       "{ y = Det(a) }",
       {f32({2, 2, 2}, {0, 2, 3, 1, 0, 1, 0, 5})},
       {f32({2}, {-6, 0})}},
      {"GroupNormalizationScalesGroupsInOpset18",
       "{ y = GroupNormalization <num_groups = 1, epsilon = 0.0> (a, b, b) }",
       {f32({1, 2, 1}, {1, 3}), f32({1}, {2})},
       {f32({1, 2, 1}, {0, 4})},
       18},
      {"LayerNormalizationGivesItsStatistics",
       "{ y, z, w = LayerNormalization <epsilon = 0.0> (a, a) }",
       {f32({2}, {1, 5})},
       {f32({2}, {-1, 5}), f32({1}, {3}), f32({1}, {0.5})}},
      {"LossLeavesOutIgnoredLabels",
       "{ y = NegativeLogLikelihoodLoss <ignore_index = 9> (a, b) }",
       {counting({2, 2}), i64({2}, {9, 1})},
       {f32({}, {-4})}},
      {"DftOfARealSignal",
       "{ y = DFT <onesided = 1> (a) }",
       {counting({1, 4, 1})},
       {f32({1, 3, 2}, {10, 0, -2, 2, -2, 0})}},
  };
}

std::vector<Example> windows() {
  return {
      {"CeilModeStartsNoWindowInThePadding",
       "{ y = MaxPool <kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1> (a) }",
       {counting({1, 1, 3})},
       {f32({1, 1, 2}, {1, 3})}},
      {"AverageCountsPadsButNotWhatCeilModeAdds",
       R"({ y = AveragePool <kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1,
                           count_include_pad = 1> (a) })",
       {counting({1, 1, 4})},
       {f32({1, 1, 3}, {1, 3, 2})},
       11},
      {"MaxPoolIndicesCountAcrossChannels",
       "{ y, z = MaxPool <kernel_shape = [2], pads = [1, 0]> (a) }",
       {f32({1, 2, 2}, {-3, -3, 1, 2})},
       {f32({1, 2, 2}, {-3, -3, 1, 2}), i64({1, 2, 2}, {0, 0, 2, 3})}},
      {"ConvTransposeCropsToItsOutputShape",
       R"({ y = ConvTranspose <strides = [2], output_shape = [4]> (a, b)
            z = ConvTranspose <strides = [2], auto_pad = "SAME_UPPER"> (a, b) })",
       {f32({1, 1, 2}, {1, 10}), counting({1, 1, 3})},
       {f32({1, 1, 4}, {2, 13, 20, 30}), f32({1, 1, 4}, {1, 2, 13, 20})}},
      {"SameConvTransposeFillsUpToTheStride",
       R"({ y = ConvTranspose <strides = [2], auto_pad = "SAME_LOWER"> (a, b) })",
       {counting({1, 1, 2}), counting({1, 1, 1})},
       {f32({1, 1, 4}, {1, 0, 2, 0})}},
      {"Col2ImAddsOverlaps",
       "<int64[1] image = {3}, int64[1] block = {2}> { y = Col2Im(a, image, block) }",
       {counting({1, 2, 2})},
       {f32({1, 1, 3}, {1, 5, 4})}},
      {"UpsampleIsAsymmetric",
       R"({ y = Upsample <mode = "linear", scales = [2.0]> (a) })",
       {counting({2})},
       {f32({4}, {1, 1.5, 2, 2})},
       7},
      {"NearestResizeComputesInSinglePrecision",
       R"(<float[1] s = {0.6}> { y = Resize <coordinate_transformation_mode = "asymmetric",
                                             nearest_mode = "floor"> (a, _, s) })",
       {counting({7})},
       {f32({4}, {1, 2, 4, 6})}},
      {"AntialiasingWidensTheKernel",
       R"(<int64[1] s = {1}> { y = Resize <mode = "linear", antialias = 1> (a, _, _, s) })",
       {f32({4}, {0, 32, 0, 0})},
       {f32({1}, {7})}},
      {"GridSampleReadsZerosOutside",
       "{ y = GridSample <align_corners = 1> (a, b) }",
       {counting({1, 1, 2, 2}), f32({1, 1, 3, 2}, {0, 0, 2, -1, 1e30, 0})},
       {f32({1, 1, 1, 3}, {2.5, 1, 0})}},
  };
}

std::vector<Example> layers() {
  const Tensor one = f32({1, 1, 1}, {1});
  const Tensor zeros = f32({1, 1, 2, 1}, {0, 0});
  return {
      {"ReverseRnnStartsAtEachSequencesEnd",
       R"({ y, z = RNN <hidden_size = 1, direction = "reverse", activations = ["Relu"]>
                       (a, b, b, _, c) })",
       {counting({2, 2, 1}), one, Tensor::of_integers(DType::i32, {2}, {2, 1})},
       {f32({2, 1, 2, 1}, {4, 2, 3, 0}), f32({1, 2, 1}, {4, 2})}},
      {"GruOrdersItsGatesUpdateResetHidden",
       R"({ unused, y = GRU <hidden_size = 1, activations = ["Relu", "Relu"]> (a, b, b, _, _, a) })",
       {one, counting({1, 3, 1})},
       {f32({1, 1, 1}, {-13})}},
      {"LstmOrdersItsGatesInputOutputForgetCell",
       R"({ unused, y, z = LSTM <hidden_size = 1, activations = ["Relu", "Relu", "Relu"]>
                                (a, b, b, _, _, _, a) })",
       {one, counting({1, 4, 1})},
       {f32({1, 1, 1}, {14}), f32({1, 1, 1}, {7})}},
      {"CausalAttentionSeesThePast",
       "{ y = Attention <is_causal = 1> (a, a, b, _, a, b) }",
       {zeros, f32({1, 1, 2, 1}, {3, 6})},
       {f32({1, 1, 2, 1}, {4, 4.5})},
       23},
      {"AttentionHidesWhatABoolMaskClears",
       "{ y = Attention(a, a, b, c) }",
       {zeros, f32({1, 1, 2, 1}, {3, 6}), flags({2, 2}, {0, 1, 1, 1})},
       {f32({1, 1, 2, 1}, {6, 4.5})},
       23},
      {"RotaryEmbeddingTurnsPairs",
       "{ y = RotaryEmbedding(a, b, c) z = RotaryEmbedding <interleaved = 1> (a, b, c) }",
       {counting({1, 1, 1, 4}), f32({1, 1, 2}, {0, 1}), f32({1, 1, 2}, {1, 0})},
       {f32({1, 1, 1, 4}, {-3, 2, 1, 4}), f32({1, 1, 1, 4}, {-2, 1, 3, 4})},
       23},
      {"QuantizeRoundsToEvenAndSaturates",
       "<float s = {2}> { y = QuantizeLinear(a, s) }",
       {f32({4}, {1, 3, -5, 1000})},
       {u8({4}, {0, 2, 0, 255})}},
      {"DequantizeHasAScaleForEachBlock",
       "{ y = DequantizeLinear <axis = 0, block_size = 2> (a, b) }",
       {u8({3}, {1, 2, 3}), f32({2}, {1, 10})},
       {f32({3}, {1, 2, 30})}},
      {"DynamicQuantizationOfZerosIsFinite",
       "{ y, z, w = DynamicQuantizeLinear(a) }",
       {f32({2}, {0, 0})},
       {u8({2}, {0, 0}), f32({}, {1}), u8({}, {0})}},
      {"MatMulIntegerHasZeroPointsForRowsAndColumns",
       "{ y = MatMulInteger(a, a, b, b) }",
       {u8({2, 2}, {1, 2, 3, 4}), u8({2}, {1, 4})},
       {Tensor::of_integers(DType::i32, {2, 2}, {2, 0, 0, 2})}},
      {"SkipLayerNormalizationAddsFirst",
       "{ y = com.microsoft.SkipLayerNormalization(a, b, b) }",
       {f32({2}, {5, 0}), f32({2}, {1, 2})},
       {f32({2}, {1, -2})}},
  };
}

INSTANTIATE_TEST_SUITE_P(Elementwise, OnnxExample, testing::ValuesIn(elementwise()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Movement, OnnxExample, testing::ValuesIn(movement()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Reductions, OnnxExample, testing::ValuesIn(reductions()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Windows, OnnxExample, testing::ValuesIn(windows()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Layers, OnnxExample, testing::ValuesIn(layers()),
                         testing::PrintToStringParamName());

TEST(OperatorTable, IsCurrentInTheManual) {
  EXPECT_EQ(read_file(GRAFT_OPERATORS_PAGE), run_command({GRAFT_OPERATORS_GENERATOR}).out)
      << "run: build/bin/graft-onnx-operators > docs/operators.md";
}

}  // namespace
}  // namespace graft::test
