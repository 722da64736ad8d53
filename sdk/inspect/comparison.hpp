// How far a tensor is from what is expected of it, and what range it has.
#pragma once

#include <optional>

#include "samples/tensor.hpp"

namespace graft::inspect {

using samples::Tensor;

// An element may be off by `absolute`, and by `relative` times the expected one. docs/debugging.md
// has the defaults.
struct Tolerance {
  std::optional<double> relative;
  std::optional<double> absolute;
  DType coarsest = DType::f32;  // That the model computes in.

  void allow_for(DType dtype);
  // The default of `relative`.
  double share() const;
};

struct Comparison {
  bool agrees() const { return has_same_shape && wrong_count == 0; }

  bool has_same_shape = true;
  int64_t wrong_count = 0;
  // The largest, among the wrong elements if there are any. Infinite if one is not finite.
  double error = 0;
  Dims place;
  double absolute = 0;  // As it was applied.
  std::string text;
};

// NaNs agree with each other, and so do equal infinities.
Comparison compare(const Tensor& got, const Tensor& expected, Tolerance tolerance);

struct Spread {
  bool is_finite() const { return nan_count + above_count + below_count == 0; }
  // A mask has -inf, but neither NaN nor inf.
  bool is_beyond_masks() const { return nan_count + above_count > 0; }

  int64_t finite_count = 0;
  int64_t nan_count = 0;
  int64_t above_count = 0;  // Infinities.
  int64_t below_count = 0;
  int64_t lowest = -1;  // Indices of finite elements.
  int64_t highest = -1;
  int64_t first_not_finite = -1;
};

Spread spread_of(const Tensor& tensor);
// Such as "f32[2, 3], from -1 to 2.5, with 1 NaN".
std::string describe_spread(const Tensor& tensor);

Dims coordinates(int64_t index, const Dims& dims);

}  // namespace graft::inspect
