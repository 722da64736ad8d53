// Comparing tensors: `EXPECT_TRUE(is_close(actual, expected))`.
#pragma once

#include <gtest/gtest.h>

#include "support/tensor.hpp"

namespace graft::test {

// A finite float may be off by the sum of these. All else has to be equal: types, shapes, integers,
// infinities, and where the NaNs are. Zeros of either sign are equal.
struct Tolerance {
  double of_scale = 0;    // Times the largest finite magnitude in the expected tensor.
  double of_element = 0;  // Times the magnitude of the expected element.
  double absolute = 0;
};

inline constexpr Tolerance kExact{};

testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected,
                                  Tolerance tolerance = {.of_scale = 1e-5});
testing::AssertionResult is_close(const Tensors& actual, const Tensors& expected,
                                  Tolerance tolerance = {.of_scale = 1e-5});

}  // namespace graft::test
