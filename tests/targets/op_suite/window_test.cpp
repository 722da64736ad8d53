#include "support/samples.hpp"
#include "targets/op_suite/suite.hpp"

namespace graft::test::ops {
namespace {

// One image with one channel and one spatial axis.
Tensor line(DType dtype, const std::vector<double>& numbers) {
  return Tensor::of(dtype, {1, 1, std::ssize(numbers)}, numbers);
}

std::string pool(const char* kind, const char* geometry) {
  return concat("kind = \"", kind, "\", ", geometry);
}

TEST_P(Op, ConvCorrelatesWithoutFlipping) {
  for (const DType t : {f16, bf16, f32, f64, i32})
    expect({"conv",
            "",
            {counting(t, {1, 1, 4}), line(t, {10, 1}), vec(t, {100})},
            {line(t, {112, 123, 134})}});
  expect({"conv",
          "",
          {counting(f32, {1, 1, 3, 3}), Tensor::of(f32, {1, 1, 2, 2}, {1000, 100, 10, 1})},
          {Tensor::of(f32, {1, 1, 2, 2}, {1245, 2356, 4578, 5689})}});
  expect({"conv",
          "",
          {counting(f32, {1, 1, 2, 2, 2}), Tensor::of(f32, {1, 1, 2, 1, 2}, {1000, 100, 10, 1})},
          {Tensor::of(f32, {1, 1, 1, 2, 1}, {1256, 3478})}});
  verify();
}

TEST_P(Op, ConvStridesDilatesAndPadsWithZeros) {
  const Tensors operands = {counting(f32, {1, 1, 5}), line(f32, {10, 1})};
  expect({"conv", "strides = [2]", operands, {line(f32, {12, 34})}});
  expect({"conv", "dilations = [3]", operands, {line(f32, {14, 25})}});
  expect({"conv",
          "pads_before = [2], pads_after = [1]",
          operands,
          {line(f32, {0, 1, 12, 23, 34, 45, 50})}});
  expect({"conv",
          "strides = [3], dilations = [2], pads_before = [1], pads_after = [3]",
          operands,
          {line(f32, {2, 35, 0})}});
  verify();
}

TEST_P(Op, ConvKeepsGroupsApart) {
  expect({"conv",
          "groups = 2",
          {counting(f32, {1, 4, 1}), Tensor::of(f32, {4, 2, 1}, {10, 1, 1, 10, 10, 1, 0, 100})},
          {Tensor::of(f32, {1, 4, 1}, {12, 21, 34, 400})}});
  expect({"conv",
          "groups = 2",
          {Tensor::of(f32, {2, 2, 1}, {kNan, 2, 3, kInf}), Tensor::of(f32, {2, 1, 1}, {10, 100})},
          {Tensor::of(f32, {2, 2, 1}, {kNan, 200, 30, kInf})}});
  verify();
}

TEST_P(Op, ConvKeepsItsEdgeRules) {
  expect({"conv", "", {counting(f32, {0, 1, 3}), line(f32, {1, 1})}, {counting(f32, {0, 1, 2})}});
  expect({"conv",
          "",
          {counting(f32, {1, 0, 2}), counting(f32, {1, 0, 1}), vec(f32, {7})},
          {line(f32, {7, 7})}});
  expect({"conv",
          "pads_after = [2]",
          {line(f32, {}), line(f32, {3}), vec(f32, {7})},
          {line(f32, {7, 7})}});
  expect(
      {"conv", "", {line(f32, {1, kInf, 1, 1}), line(f32, {0, 1})}, {line(f32, {kInf, kNan, 1})}});
  expect({"conv", "", {line(i32, {65536, -3}), line(i32, {65537, 5})}, {line(i32, {65521})}});
  verify();
}

struct Layer {
  int64_t channels, filters, groups, size, taps, stride, pad;
};

// The definition, on one square image.
Tensor convolve(const Tensor& x, const Tensor& w, const Layer& layer) {
  const int64_t side = ((layer.size + (2 * layer.pad) - layer.taps) / layer.stride) + 1;
  const int64_t channels = layer.channels / layer.groups;
  const std::vector<double> cells = x.numbers();
  const std::vector<double> weights = w.numbers();
  Tensor y = Tensor::zeros(f32, {1, layer.filters, side, side});
  for (int64_t i = 0; i < y.size(); ++i) {
    const int64_t filter = i / side / side;
    const int64_t first_channel = filter / (layer.filters / layer.groups) * channels;
    const int64_t depth = channels * layer.taps * layer.taps;
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t channel = first_channel + (k / layer.taps / layer.taps);
      const int64_t row =
          (i / side % side * layer.stride) + (k / layer.taps % layer.taps) - layer.pad;
      const int64_t column = (i % side * layer.stride) + (k % layer.taps) - layer.pad;
      if (std::min(row, column) < 0 || std::max(row, column) >= layer.size) continue;
      sum += weights[(filter * depth) + k] *
             cells[(((channel * layer.size) + row) * layer.size) + column];
    }
    y.set(i, sum);
  }
  return y;
}

TEST_P(Op, ConvHoldsOnTheLayersOfRealNetworks) {
  Random random(1);
  for (const Layer& layer : {Layer{3, 17, 1, 15, 7, 2, 3},
                             {32, 48, 1, 14, 3, 1, 1},
                             {70, 33, 1, 7, 1, 1, 0},
                             {35, 35, 35, 11, 5, 2, 2},
                             {24, 36, 3, 6, 3, 1, 1}}) {
    const Tensor x = random.tensor(f32, {1, layer.channels, layer.size, layer.size});
    const Tensor w =
        random.tensor(f32, {layer.filters, layer.channels / layer.groups, layer.taps, layer.taps});
    const std::string attributes =
        concat("groups = ", layer.groups, ", strides = ", Dims(2, layer.stride),
               ", pads_before = ", Dims(2, layer.pad), ", pads_after = ", Dims(2, layer.pad));
    expect({"conv", attributes, {x, w}, {convolve(x, w, layer)}, {.of_scale = 2e-5}});
  }
  verify();
}

TEST_P(Op, ConvTransposeSpreadsEachCell) {
  for (const DType t : kFloats)
    expect({"conv_transpose",
            "",
            {counting(t, {1, 1, 3}), line(t, {10, 1}), vec(t, {100})},
            {line(t, {110, 121, 132, 103})}});
  const Tensors operands = {counting(f32, {1, 1, 3}), line(f32, {10, 1})};
  expect({"conv_transpose", "strides = [3]", operands, {line(f32, {10, 1, 0, 20, 2, 0, 30, 3})}});
  expect({"conv_transpose", "dilations = [2]", operands, {line(f32, {10, 20, 31, 2, 3})}});
  expect({"conv_transpose",
          "strides = [1, 2]",
          {counting(f32, {1, 1, 2, 2}), Tensor::of(f32, {1, 1, 2, 1}, {10, 1})},
          {Tensor::of(f32, {1, 1, 3, 3}, {10, 0, 20, 31, 0, 42, 3, 0, 4})}});
  expect({"conv_transpose",
          "",
          {counting(f32, {1, 1, 2, 1, 1}), Tensor::of(f32, {1, 1, 1, 1, 2}, {10, 1})},
          {Tensor::of(f32, {1, 1, 2, 1, 2}, {10, 1, 20, 2})}});
  expect({"conv_transpose",
          "strides = [2]",
          {line(f32, {kInf, 1}), line(f32, {1})},
          {line(f32, {kInf, 0, 1})}});
  verify();
}

TEST_P(Op, ConvTransposePadsCropAndNegativeOnesExtend) {
  const Tensors operands = {counting(f32, {1, 1, 3}), line(f32, {10, 1}), vec(f32, {100})};
  expect({"conv_transpose",
          "pads_before = [1], pads_after = [-2]",
          operands,
          {line(f32, {121, 132, 103, 100, 100})}});
  expect({"conv_transpose",
          "pads_before = [-1], pads_after = [2]",
          operands,
          {line(f32, {100, 110, 121})}});
  verify();
}

TEST_P(Op, ConvTransposeHasInputChannelsFirstInItsWeights) {
  expect({"conv_transpose",
          "groups = 2",
          {counting(f32, {1, 4, 1}), Tensor::of(f32, {4, 2, 1}, {10, 1, 1, 10, 10, 0, 1, 100})},
          {Tensor::of(f32, {1, 4, 1}, {12, 21, 34, 400})}});
  expect({"conv_transpose",
          "",
          {counting(f32, {2, 1, 1}), Tensor::of(f32, {1, 2, 1}, {10, 100})},
          {Tensor::of(f32, {2, 2, 1}, {10, 100, 20, 200})}});
  verify();
}

TEST_P(Op, PoolSlidesOverOneToThreeAxes) {
  for (const DType t : kNumbers)
    expect({"pool", pool("max", "window = [2]"), {line(t, {1, 5, 3, 2})}, {line(t, {5, 5, 3})}});
  for (const DType t : kFloats) {
    expect({"pool",
            pool("sum", "window = [2], strides = [2], dilations = [2]"),
            {counting(t, {1, 1, 6})},
            {line(t, {4, 8})}});
    expect({"pool",
            pool("average", "window = [2, 2]"),
            {counting(t, {1, 2, 2, 3})},
            {Tensor::of(t, {1, 2, 1, 2}, {3, 4, 9, 10})}});
  }
  expect({"pool",
          pool("sum", "window = [2, 1, 2]"),
          {counting(f32, {1, 1, 2, 2, 2})},
          {Tensor::of(f32, {1, 1, 1, 2, 1}, {14, 22})}});
  expect({"pool",
          pool("max", "window = [2]"),
          {counting(f32, {0, 1, 3})},
          {counting(f32, {0, 1, 2})}});
  verify();
}

TEST_P(Op, PoolCountsOnlyCellsInside) {
  const char* padded = "window = [2], pads_before = [2], pads_after = [1]";
  const Tensor x = line(f32, {-2, -4});
  expect({"pool", pool("max", padded), {x}, {line(f32, {-kInf, -2, -2, -4})}});
  expect({"pool", pool("sum", padded), {x}, {line(f32, {0, -2, -6, -4})}});
  expect({"pool", pool("average", padded), {x}, {line(f32, {kNan, -2, -3, -4})}});
  expect({"pool", pool("max", padded), {line(i8, {-2, -4})}, {line(i8, {-128, -2, -2, -4})}});
  expect({"pool",
          pool("average", "window = [2], dilations = [3], pads_before = [2], pads_after = [2]"),
          {x},
          {line(f32, {-4, kNan, -2})}});
  verify();
}

TEST_P(Op, MaxPoolKeepsNan) {
  expect({"pool",
          pool("max", "window = [2]"),
          {line(f32, {1, kNan, 3, -kInf, -kInf})},
          {line(f32, {kNan, kNan, 3, -kInf})}});
  verify();
}

}  // namespace
}  // namespace graft::test::ops
