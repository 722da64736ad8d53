// Quantised arithmetic that ONNX's and ONNX Runtime's operators share.
#pragma once

#include "op.hpp"

namespace graft::onnx {

// How integers stand for real numbers. Both tensors broadcast to the integers.
struct Quantization {
  Tensor scale;
  Tensor zero_point;  // False for zero.

  // Reads the inputs at `index` and after it, for one tensor or along its last axis.
  static Quantization read(Op& op, size_t index);
  // For u8, over the range of `x` and zero: along those axes, or without any in all of it.
  static Quantization fit(Tensor x, const Dims& axes = {});

  Tensor quantize(Tensor x, DType to) const;
  Tensor dequantize(Tensor x) const;
};

// `x - zero_point` in i32.
Tensor centred(Tensor x, Tensor zero_point);

// The exact product in i32. The zero points are per tensor, or per row of `a` and column of `b`.
Tensor multiply_integers(Tensor a, Tensor a_zero_point, Tensor b, Tensor b_zero_point);

}  // namespace graft::onnx
