#include <cmath>
#include <numbers>

#include "graph/expand.hpp"
#include "graph/text.hpp"
#include "support/samples.hpp"
#include "targets/op_suite/suite.hpp"

namespace graft::test::ops {
namespace {

// For results of magnitude 1, in which terms may cancel.
Tolerance near_one(DType dtype) { return {.of_scale = 2 * near(dtype).of_element}; }

TEST_P(Op, PiecewiseActivationsKeepNan) {
  for (const DType t : kFloats) {
    const Tensor x = vec(t, {-kInf, -4, -1.5, 0, 1.5, 8, kInf, kNan});
    expect_elementwise({"relu", "", {x}, {vec(t, {0, 0, 0, 0, 1.5, 8, kInf, kNan})}});
    expect_elementwise(
        {"clip", "min = -2, max = 6", {x}, {vec(t, {-2, -2, -1.5, 0, 1.5, 6, 6, kNan})}});
    expect_elementwise({"clip", "min = -inf, max = inf", {x}, {x}});
    expect_elementwise({"clip", "min = 3, max = 1", {x}, {vec(t, {1, 1, 1, 1, 1, 1, 1, kNan})}});
    expect_elementwise(
        {"leaky_relu", "alpha = 2", {x}, {vec(t, {-kInf, -8, -3, 0, 1.5, 8, kInf, kNan})}});
    expect_elementwise({"hard_sigmoid",
                        "alpha = 0.25, beta = 0.5",
                        {x},
                        {vec(t, {0, 0, 0.125, 0.5, 0.875, 1, 1, kNan})}});
    expect_elementwise(
        {"hard_swish", "", {x}, {vec(t, {kNan, 0, -0.375, 0, 1.125, 8, kInf, kNan})}, near(t)});
  }
  for (const DType t : kIntegers)
    expect_elementwise(
        {"relu", "", {ints(t, {lowest(t), highest(t)})}, {ints(t, {0, highest(t)})}});
  verify();
}

TEST_P(Op, SoftmaxWorksAlongOneAxisAndDoesNotOverflow) {
  const double p = 1 / (1 + std::numbers::e);
  for (const DType t : kFloats) {
    const Tensor x = Tensor::of(t, {2, 2}, {200, 201, 200, -200});
    expect({"softmax", "axis = 1", {x}, {Tensor::of(t, {2, 2}, {p, 1 - p, 1, 0})}, near_one(t)});
    expect({"softmax", "axis = 0", {x}, {Tensor::of(t, {2, 2}, {0.5, 1, 0.5, 0})}, near_one(t)});
    expect({"log_softmax",
            "axis = 1",
            {x},
            {Tensor::of(t, {2, 2}, {std::log(p), std::log(1 - p), -std::exp(-400), -400})},
            near(t)});
  }
  const Tensor special = Tensor::of(f32, {4, 2}, {-kInf, -1e30, -kInf, -kInf, kInf, 0, 0, kNan});
  expect({"softmax",
          "axis = 1",
          {special},
          {Tensor::of(f32, {4, 2}, {0, 1, kNan, kNan, kNan, kNan, kNan, kNan})},
          near(f32)});
  expect({"log_softmax", "axis = 0", {vec(f32, {-kInf, 5})}, {vec(f32, {-kInf, 0})}});
  expect({"softmax", "axis = 1", {counting(f32, {2, 0})}, {counting(f32, {2, 0})}});
  verify();
}

TEST_P(Op, BatchNormWorksAlongItsAxis) {
  for (const DType t : kFloats) {
    const Tensors operands = {counting(t, {1, 2, 2}), vec(t, {4, -3}), vec(t, {10, 20}),
                              vec(t, {1, 2}), vec(t, {3, 8})};
    expect({"batch_norm",
            "epsilon = 1",
            operands,
            {Tensor::of(t, {1, 2, 2}, {10, 12, 19, 18})},
            near(t)});
    expect({"batch_norm",
            "axis = 2, epsilon = 1",
            operands,
            {Tensor::of(t, {1, 2, 2}, {10, 20, 14, 18})},
            near(t)});
  }
  verify();
}

TEST_P(Op, NormsCoverAllAxesFromTheirOwn) {
  for (const DType t : kFloats) {
    const Tensor x = Tensor::of(t, {2, 2}, {1, 7, 7, 1});
    const Tensor scale = vec(t, {10, 20});
    expect({"layer_norm",
            "axis = 1, epsilon = 16",
            {x, scale, Tensor::of(t, {2, 1}, {1, 2})},
            {Tensor::of(t, {2, 2}, {-5, 13, 8, -10})},
            near_one(t)});
    expect({"layer_norm",
            "axis = 0, epsilon = 0",
            {Tensor::of(t, {2, 2}, {1, 1, 7, 7}), scale, Tensor::zeros(t, {})},
            {Tensor::of(t, {2, 2}, {-10, -20, 10, 20})},
            near_one(t)});
    expect({"rms_norm",
            "axis = 1, epsilon = 75",
            {x, scale},
            {Tensor::of(t, {2, 2}, {1, 14, 7, 2})},
            near_one(t)});
  }
  verify();
}

TEST_P(Op, NormsSurviveLargeValues) {
  const Tensor one = Tensor::of(f32, {}, {1});
  // The mean of the squares less the square of the mean would lose every bit of this variance.
  expect({"layer_norm",
          "axis = 0, epsilon = 0",
          {vec(f32, {65535, 65537}), one, one},
          {vec(f32, {0, 2})},
          near_one(f32)});
  // The squares do not fit f16.
  expect({"rms_norm",
          "axis = 0, epsilon = 0",
          {vec(f16, {1000, -1000}), Tensor::of(f16, {}, {1})},
          {vec(f16, {1, -1})},
          near(f16)});
  verify();
}

TEST_P(Op, AttentionWeighsValuesByMaskedScores) {
  const double p = 1 / (1 + std::numbers::e);
  for (const DType t : kFloats) {
    const Tensor q = Tensor::of(t, {2, 2}, {2, 0, 0, 0});
    const Tensor k = Tensor::of(t, {2, 2}, {0, 5, 1, 7});
    const Tensor v = Tensor::of(t, {2, 1}, {1, 3});
    expect({"attention",
            "scale = 0.5",
            {q, k, v},
            {Tensor::of(t, {2, 1}, {p + (3 * (1 - p)), 2})},
            near_one(t)});
    expect({"attention",
            "scale = 0.5",
            {q, k, v, Tensor::of(t, {2, 2}, {1, 0, -kInf, 0})},
            {Tensor::of(t, {2, 1}, {2, 3})},
            near_one(t)});
    expect({"attention",
            "scale = 0.5",
            {q, k, v, Tensor::of(t, {2, 1}, {-kInf, 0})},
            {Tensor::of(t, {2, 1}, {kNan, 2})},
            near_one(t)});
  }
  expect({"attention",
          "scale = 1",
          {counting(f32, {2, 3}), counting(f32, {0, 3}), counting(f32, {0, 2})},
          {Tensor::zeros(f32, {2, 2})}});
  verify();
}

TEST_P(Op, QuantizeRoundsToEvenAndSaturates) {
  for (const DType t : {i8, u8, i16, u16}) {
    for (const DType from : kFloats) {
      expect_elementwise({"quantize",
                          "",
                          {vec(from, {1, 3, 5, -3, kInf, -kInf, 1e9, kNan}),
                           Tensor::of(from, {}, {2}), Tensor::of(t, {}, {11})},
                          {ints(t, {11, 13, 13, 9, highest(t), lowest(t), highest(t), 0})}});
    }
  }
  expect(
      {"quantize",
       "",
       {Tensor::of(f32, {2, 2}, {4, 8, 4, 8}), Tensor::of(f32, {2, 1}, {1, 4}), vec(u8, {0, 100})},
       {Tensor::of(u8, {2, 2}, {4, 108, 1, 102})}});
  verify();
}

TEST_P(Op, DequantizeSubtractsIn32Bits) {
  for (const DType t : kFloats) {
    const Tensor half = Tensor::of(t, {}, {0.5});
    expect_elementwise({"dequantize",
                        "",
                        {vec(i8, {-128, 127}), half, Tensor::of(i8, {}, {127})},
                        {vec(t, {-127.5, 0})}});
    expect_elementwise({"dequantize",
                        "",
                        {vec(u8, {0, 255}), half, Tensor::of(u8, {}, {200})},
                        {vec(t, {-100, 27.5})}});
    expect_elementwise(
        {"dequantize", "", {vec(i32, {98304}), half, Tensor::of(i32, {}, {0})}, {vec(t, {49152})}});
  }
  expect({"dequantize",
          "",
          {vec(u16, {65535, 0}), vec(f32, {1, 2}), vec(u16, {0, 65535})},
          {vec(f32, {65535, -131070})}});
  verify();
}

std::vector<Case> one_of_each_composite(DType t) {
  Random random(1);
  const auto any = [&](const Dims& dims) { return random.tensor(t, dims, -4, 4); };
  const auto positive = [&](const Dims& dims) { return random.tensor(t, dims, 0.5, 2); };
  const Tensor x = any({2, 5, 19});
  return {
      {"relu", "", {x}},
      {"clip", "min = -0.3, max = 1.7", {x}},
      {"leaky_relu", "alpha = 0.1", {x}},
      {"sigmoid", "", {x}},
      {"silu", "", {x}},
      {"hard_sigmoid", "alpha = 0.2, beta = 0.4", {x}},
      {"hard_swish", "", {x}},
      {"gelu", "", {x}},
      {"gelu", "approximation = \"tanh\"", {x}},
      {"softmax", "axis = 1", {x}},
      {"log_softmax", "axis = 2", {x}},
      {"batch_norm", "epsilon = 0.01", {x, any({5}), any({5}), any({5}), positive({5})}},
      {"layer_norm", "axis = 1, epsilon = 0.01", {x, any({5, 19}), any({19})}},
      {"rms_norm", "axis = 2, epsilon = 0.01", {x, any({19})}},
      {"attention", "scale = 0.05", {x, any({2, 7, 19}), any({2, 7, 3})}},
      {"attention", "scale = 0.05", {x, any({2, 7, 19}), any({2, 7, 3}), any({2, 1, 7})}},
      {"quantize", "", {x, random.tensor(t, {5, 1}, 0.01, 0.1), random.tensor(i8, {5, 1})}},
      {"dequantize", "", {random.tensor(u8, {5, 19}), positive({19}), random.tensor(u8, {})}},
  };
}

std::string expanded(const std::string& text) {
  host::Graph graph = host::parse_graph(text);
  for (const graft_node node : std::vector(graph.nodes())) host::expand(graph, node);
  return host::to_text(graph);
}

TEST_P(Op, EveryCompositeEqualsItsExpansion) {
  for (const DType t : kFloats) {
    std::vector<Case> cases = one_of_each_composite(t);
    for (Case& example : cases) example.expected.resize(1);
    Tensors inputs;
    const std::string text = graph_of(cases, inputs);
    const Tensors results = run_graph(expanded(text), inputs, GetParam().settings);
    for (size_t i = 0; i < cases.size(); ++i)
      expect({cases[i].op, cases[i].attributes, cases[i].operands, {results.at(i)}, near_one(t)});
  }
  verify();
}

}  // namespace
}  // namespace graft::test::ops
