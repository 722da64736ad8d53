// Discrete Fourier transforms in n log n steps.
#pragma once

#include "op.hpp"

namespace graft::onnx {

// Transforms [rows, length, 1 or 2] of f32 or f64 into [rows, count, 2], with the first `count`
// frequencies. The inverse is not divided by the length.
Tensor fourier(Op& op, Tensor x, Extent count, bool is_inverse);

}  // namespace graft::onnx
