// Comparing tensors.
#pragma once

#include <optional>

#include "samples/tensor.hpp"

namespace graft::samples {

// A finite float may be off by the sum of these. All else has to be equal: types, shapes, integers,
// infinities, and where the NaNs are. Zeros of either sign are equal.
struct Tolerance {
  double of_scale = 0;    // Times the largest finite magnitude in the expected tensor.
  double of_element = 0;  // Times the magnitude of the expected element.
  double absolute = 0;
};

inline constexpr Tolerance kExact{};

// How they differ, or nothing.
std::optional<std::string> difference(const Tensor& actual, const Tensor& expected,
                                      Tolerance tolerance);
std::optional<std::string> difference(const Tensors& actual, const Tensors& expected,
                                      Tolerance tolerance);

}  // namespace graft::samples
