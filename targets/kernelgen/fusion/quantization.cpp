#include "kernelgen/fusion/quantization.hpp"

namespace graft::kernelgen {

Expr quantize_steps(const Expr& steps, const Expr& zero_point) {
  const DType to = zero_point.dtype();
  const bool is_double = steps.dtype() == DType::f64;
  const DType word = is_double ? DType::i64 : DType::i32;
  const int64_t lowest = is_signed_integer(to) ? -(int64_t{1} << (bit_width(to) - 1)) : 0;
  const Expr zero = cast(zero_point, steps.dtype());
  const Expr low = lowest - zero;
  const Expr high = lowest + ((int64_t{1} << bit_width(to)) - 1) - zero;
  // In this order the comparison takes a NaN to the lower bound.
  const Expr raised = select(low < steps, steps, low);
  const Expr clamped = select(raised < high, raised, high);
  // Beside this number, the last place is 1: the sum rounds to even, and ends in the integer.
  const Expr rounded = bitcast(clamped + (is_double ? 0x1.8p52 : 0x1.8p23), word);
  const Expr shifted = rounded + cast(zero_point, word);
  return cast(lowest == 0 ? shifted : select(is_nan(steps), 0, shifted), to);
}

Expr dequantize(const Expr& x, const Expr& scale, const Expr& zero_point) {
  return cast(cast(x, DType::i32) - cast(zero_point, DType::i32), scale.dtype()) * scale;
}

}  // namespace graft::kernelgen
