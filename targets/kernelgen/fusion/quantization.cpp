#include "kernelgen/fusion/quantization.hpp"

namespace graft::kernelgen {
namespace {

// Beside this number the last place is 1: a sum with it rounds to even, and ends in the integer.
double rounder_for(DType dtype) { return dtype == DType::f64 ? 0x1.8p52 : 0x1.8p23; }

// The bits of the rounder plus the steps, which are rounded and saturated. NaN gives the least.
Expr rounded_bits(const Expr& steps, const Expr& zero_point) {
  const DType to = zero_point.dtype();
  const DType word = steps.dtype() == DType::f64 ? DType::i64 : DType::i32;
  const double rounder = rounder_for(steps.dtype());
  const int64_t lowest = is_signed_integer(to) ? -(int64_t{1} << (bit_width(to) - 1)) : 0;
  const Expr low = lowest - cast(zero_point, steps.dtype());
  const Expr high = low + ((int64_t{1} << bit_width(to)) - 1);
  // Positive floats rank as their bits do, and integer units have less to do here.
  return at_most(bitcast(select(low < steps, steps, low) + rounder, word),
                 bitcast(high + rounder, word));
}

}  // namespace

Expr quantize_steps(const Expr& steps, const Expr& zero_point) {
  const DType to = zero_point.dtype();
  const Expr bits = rounded_bits(steps, zero_point);
  const Expr shifted = bits + cast(zero_point, bits.dtype());
  return cast(is_signed_integer(to) ? select(is_nan(steps), 0, shifted) : shifted, to);
}

Expr saturated_steps(const Expr& steps, const Expr& zero_point) {
  const DType dtype = steps.dtype();
  const Expr whole = bitcast(rounded_bits(steps, zero_point), dtype) - rounder_for(dtype);
  return is_signed_integer(zero_point.dtype())
             ? select(is_nan(steps), 0 - cast(zero_point, dtype), whole)
             : whole;
}

Expr dequantize(const Expr& x, const Expr& scale, const Expr& zero_point) {
  return cast(cast(x, DType::i32) - cast(zero_point, DType::i32), scale.dtype()) * scale;
}

}  // namespace graft::kernelgen
