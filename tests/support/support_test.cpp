// Every suite rests on the harness, so it is shown to tell wrong from right.
#include <gtest/gtest.h>

#include <cmath>

#include "support/compare.hpp"
#include "support/samples.hpp"
#include "support/system.hpp"

namespace graft::test {
namespace {

TEST(IsClose, MeasuresErrorsAgainstTheLargestFiniteElement) {
  const Tensor expected = f32({3}, {1000, 0, INFINITY});
  EXPECT_TRUE(is_close(f32({3}, {1000, 0.005, INFINITY}), expected));
  EXPECT_FALSE(is_close(f32({3}, {1000, 0.02, INFINITY}), expected));
  EXPECT_FALSE(is_close(f32({3}, {1000, 0.005, INFINITY}), expected, {.of_element = 1e-5}));
}

TEST(IsClose, ExcusesNoNanOrInfinity) {
  const std::vector<double> numbers = {1, NAN, INFINITY, -INFINITY};
  for (size_t i = 0; i < numbers.size(); ++i) {
    for (size_t k = 0; k < numbers.size(); ++k) {
      const bool agree = is_close(f32({}, {numbers[i]}), f32({}, {numbers[k]}), {1e9, 1e9, 1e9});
      EXPECT_EQ(agree, i == k) << numbers[i] << " against " << numbers[k];
    }
  }
}

TEST(IsClose, NeedsEqualTypesShapesAndIntegers) {
  EXPECT_FALSE(is_close(Tensor::zeros(DType::i32, {2}), Tensor::zeros(DType::f32, {2})));
  EXPECT_FALSE(is_close(Tensor::zeros(DType::f32, {2, 0}), Tensor::zeros(DType::f32, {0})));
  EXPECT_FALSE(is_close(Tensor::of_integers(DType::i64, {}, {INT64_MAX}),
                        Tensor::of_integers(DType::i64, {}, {INT64_MAX - 1})));
  EXPECT_FALSE(is_close(Tensors{}, Tensors{f32({}, {1})}));
}

TEST(Random, DependsOnTheSeedAlone) {
  EXPECT_EQ(Random(1).tensor(DType::f32, {9}), Random(1).tensor(DType::f32, {9}));
  EXPECT_NE(Random(1).tensor(DType::f32, {9}), Random(2).tensor(DType::f32, {9}));
}

TEST(RunCommand, ReportsTheStatusAndBothStreams) {
  const CommandResult result =
      run_command({"sh", "-c", "echo \"$HOME\"; echo bad >&2; exit 3"}, {"HOME=some where"});
  EXPECT_EQ(result.status, 3);
  EXPECT_EQ(result.out, "some where\n");
  EXPECT_EQ(result.err, "bad\n");
}

}  // namespace
}  // namespace graft::test
