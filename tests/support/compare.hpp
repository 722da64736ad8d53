// Comparing tensors: `EXPECT_TRUE(is_close(actual, expected))`.
#pragma once

#include <gtest/gtest.h>

#include "support/samples.hpp"

namespace graft::test {

testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected,
                                  Tolerance tolerance = {.of_scale = 1e-5});
testing::AssertionResult is_close(const Tensors& actual, const Tensors& expected,
                                  Tolerance tolerance = {.of_scale = 1e-5});

}  // namespace graft::test
