// Coefficients in decimals are minimax fits over the ranges that the comments give. Those in
// fractions are of Taylor series.
#include "kernelgen/fusion/vector_math.hpp"

#include <initializer_list>
#include <limits>
#include <numbers>

#include "kernelgen/ir/builder.hpp"

namespace graft::kernelgen {
namespace {

using std::numbers::log2e;
using std::numbers::pi;
using std::numbers::sqrt2;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kFractionBits = 23;
constexpr int kExponentBias = 127;
constexpr int64_t kRootOfHalf = 0x3f3504f3;
// Adding this rounds to an integer, and leaves that plus the exponent's bias in the lowest bits.
constexpr double kRounder = 0x1.8p23 + kExponentBias;
// ln 2 in two parts. The first is so short that its products with exponents are exact.
constexpr double kLn2High = 0.693359375;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

// The coefficients start at the constant term.
Expr polynomial(const Expr& x, std::initializer_list<double> coefficients) {
  auto coefficient = std::rbegin(coefficients);
  Expr sum = *coefficient;
  while (++coefficient != std::rend(coefficients)) sum = multiply_add(sum, x, *coefficient);
  return sum;
}

// 2^n from the biased n in the lowest bits: 0 for n = -127, and infinity for n = 128.
Expr power_of_two(const Expr& biased) { return bitcast(biased << kFractionBits, DType::f32); }

// exp(x - n ln 2), for the n that `rounded` holds: the argument is within ln 2 / 2.
Expr exp_of_remainder(const Expr& x, const Expr& rounded) {
  const Expr n = rounded - kRounder;
  const Expr r = multiply_add(n, -kLn2Low, multiply_add(n, -kLn2High, x));
  return polynomial(
      r, {1, 1.00000003, 0.499999942, 0.166664312, 0.041668002, 0.00837415747, 0.00138436621});
}

// exp(x) for x in [-88, 89]. It is 0 at the lower end, and infinite at the upper.
Expr exp_of_bounded(const Expr& x) {
  const Expr rounded = multiply_add(x, log2e, kRounder);
  return exp_of_remainder(x, rounded) * power_of_two(bitcast(rounded, DType::u32));
}

// 2^x for x in [-127, 128].
Expr exp2(const Expr& x) {
  const Expr rounded = x + kRounder;
  const Expr r = x - (rounded - kRounder);
  return polynomial(r, {1, 0.693147203, 0.240226479, 0.0555033246, 0.00961843735, 0.00133988779,
                        0.000153533715}) *
         power_of_two(bitcast(rounded, DType::u32));
}

// The standard normal distribution's mass above x >= 0. Its logarithm is fitted on [0, 6], and goes
// on falling until the result is 0.
Expr normal_tail(const Expr& x) {
  const Expr log2_tail = polynomial(
      at_most(x, 14), {-1, -1.15110521, -0.459208197, -0.0524961786, 0.00706342055, -0.000136936729,
                       -0.000186180081, 3.93776555e-05, -2.83490968e-06});
  return exp2(at_least(log2_tail, -kExponentBias));
}

// The library is called only if some lane needs it.
Expr or_library(const Expr& is_covered, const Expr& own, const std::function<Expr()>& library) {
  Builder& k = *own.builder();
  const Variable result = k.variable(own);
  k.when(any_lane(!is_covered), [&] { result.set(select(is_covered, own, library())); });
  return result.get();
}

// An angle as quarter turns and a rest of at most an eighth of a turn.
struct Angle {
  explicit Angle(const Expr& x) : is_covered(call("fabs", x) < 0x1p19) {
    // So short that its products with the quarters are exact.
    constexpr double kQuarterHigh = 0x1.921fb544p0;
    constexpr double kQuarterLow = 0x1.0b4611a626331p-34;
    const Expr rounded = multiply_add(x, 2 / pi, 0x1.8p23);
    const Expr n = cast(rounded - 0x1.8p23, DType::f64);
    const Expr r = cast(cast(x, DType::f64) - n * kQuarterHigh - n * kQuarterLow, DType::f32);
    quarters = bitcast(rounded, DType::i32);
    sine = r * polynomial(r * r, {1, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880});
    cosine = polynomial(r * r, {1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800});
  }

  Expr sine_after(int64_t further_quarters) const {
    const Expr n = quarters + further_quarters;
    const Expr size = select(equal(n & 1, 0), sine, cosine);
    return select(equal(n & 2, 0), size, -size);
  }

  Expr is_covered;
  Expr quarters;
  Expr sine;  // Of the rest.
  Expr cosine;
};

// The angle of the point (x, y) in the first quadrant.
Expr angle_of(const Expr& x, const Expr& y) {
  const Expr is_steep = y * (sqrt2 - 1) > x;
  const Expr is_flat = y <= x * (sqrt2 - 1);
  const Expr r = select(is_flat, y, select(is_steep, -x, y - x)) /
                 select(is_flat, x, select(is_steep, y, y + x));
  const Expr rest = r * polynomial(r * r, {1, -1. / 3, 1. / 5, -1. / 7, 1. / 9, -1. / 11, 1. / 13,
                                           -1. / 15, 1. / 17});
  return select(is_flat, rest, select(is_steep, rest + pi / 2, rest + pi / 4));
}

Expr other_leg(const Expr& x) { return call("sqrt", (1 - x) * (1 + x)); }

// Of a positive, normal f32, as an f64.
Expr precise_log2(const Expr& x) {
  const Expr bits = bitcast(x, DType::i32);
  const Expr exponent = (bits - kRootOfHalf) >> kFractionBits;
  const Expr m = cast(bitcast(bits - (exponent << kFractionBits), DType::f32), DType::f64);
  const Expr s = (m - 1) / (m + 1);
  const Expr half_log = s * polynomial(s * s, {1, 1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11});
  return multiply_add(half_log, 2 * log2e, cast(exponent, DType::f64));
}

}  // namespace

Expr VectorMath::exp(const Expr& x) const {
  if (is_exact(x)) return call("exp", x);
  const Expr bounded = at_most(at_least(x, -105), 90);
  const Expr rounded = multiply_add(bounded, log2e, kRounder);
  // 2^n as two factors, which reach subnormal results and the largest finite ones.
  const Expr doubly_biased = bitcast(rounded, DType::u32) + kExponentBias;
  const Expr half = doubly_biased >> 1;
  return exp_of_remainder(bounded, rounded) * power_of_two(half) *
         power_of_two(doubly_biased - half);
}

Expr VectorMath::exp_of_nonpositive(const Expr& x) const {
  return is_exact(x) ? call("exp", x) : exp_of_bounded(at_least(x, -88));
}

Expr VectorMath::expm1(const Expr& x) const {
  if (is_exact(x)) return call("expm1", x);
  const Expr near_zero =
      x * polynomial(x, {1, 0.499999934, 0.166665205, 0.0416683899, 0.00836873558, 0.00138145597});
  return select(call("fabs", x) < 0.3467, near_zero, exp(x) - 1);
}

Expr VectorMath::log(const Expr& x) const {
  if (is_exact(x)) return call("log", x);
  // x = 2^n (1 + r), with 1 + r between the roots of 1/2 and of 2.
  const Expr is_subnormal = x < std::numeric_limits<float>::min();
  const Expr bits = bitcast(select(is_subnormal, x * 0x1p23, x), DType::i32);
  const Expr exponent = (bits - kRootOfHalf) >> kFractionBits;
  const Expr r = bitcast(bits - (exponent << kFractionBits), DType::f32) - 1;
  const Expr n = cast(select(is_subnormal, exponent - kFractionBits, exponent), DType::f32);
  const Expr curve = polynomial(r, {-0.499999916, 0.333339502, -0.250017552, 0.199620721,
                                    -0.165705086, 0.149179747, -0.14307519, 0.0873483634});
  const Expr result =
      multiply_add(n, kLn2High, multiply_add(r * r, curve, multiply_add(n, kLn2Low, r)));
  const Expr special =
      select(equal(x, 0), -kInfinity, select(x < 0, std::numeric_limits<double>::quiet_NaN(), x));
  return select((x > 0) & (x < kInfinity), result, special);
}

Expr VectorMath::log1p(const Expr& x) const {
  if (is_exact(x)) return call("log1p", x);
  // The quotient makes up for what the sum lost to rounding.
  const Expr sum = x + 1;
  return select(equal(sum, 1) | equal(x, kInfinity), x, log(sum) * (x / (sum - 1)));
}

Expr VectorMath::erf(const Expr& x) const {
  if (is_exact(x)) return call("erf", x);
  const Expr size = call("fabs", x);
  const Expr near_zero = x * polynomial(x * x, {1.12837916, -0.376125505, 0.112824555, -0.026791469,
                                                0.00503218897, -0.000620329112});
  const Expr far = multiply_add(normal_tail(size * sqrt2), -2, 1);
  return select(size < 0.875, near_zero, call("copysign", far, x));
}

Expr VectorMath::tanh(const Expr& x) const {
  if (is_exact(x)) return call("tanh", x);
  const Expr size = call("fabs", x);
  const Expr near_zero = x * polynomial(x * x, {1, -0.333332819, 0.133314422, -0.0537397152,
                                                0.0206390876, -0.00570498742});
  const Expr far = times_sigmoid(2, size * 2) - 1;
  return select(size < 0.625, near_zero, call("copysign", far, x));
}

Expr VectorMath::times_sigmoid(const Expr& numerator, const Expr& x) const {
  if (is_exact(x)) return numerator / (call("exp", -x) + 1);
  // Whole networks consist of this, so it is shorter than `exp`, and uses more of the allowed
  // error.
  const Expr bounded = at_most(at_least(x, -89), 88);
  const Expr rounded = multiply_add(bounded, -log2e, kRounder);
  const Expr r = multiply_add(rounded - kRounder, std::numbers::ln2, bounded);
  const Expr exp_of_minus_r =
      polynomial(r, {1, -0.999999702, 0.499991506, -0.166676372, 0.0418979749, -0.00829030667});
  return numerator / multiply_add(exp_of_minus_r, power_of_two(bitcast(rounded, DType::u32)), 1);
}

Expr VectorMath::gelu(const Expr& x) const {
  if (is_exact(x)) return x * 0.5 * call("erfc", x * (-1 / sqrt2));
  const Expr tail = normal_tail(call("fabs", x));
  return x * select(x < 0, tail, 1 - tail);
}

Expr VectorMath::gelu_by_tanh(const Expr& x) const {
  // (1 + tanh(u)) / 2 is the sigmoid of 2u.
  constexpr double kScale = 2 * sqrt2 * std::numbers::inv_sqrtpi;
  return times_sigmoid(x, x * multiply_add(x * x, kScale * 0.044715, kScale));
}

Expr VectorMath::sin(const Expr& x) const {
  if (prefers_library(x)) return call("sin", x);
  const Angle angle(x);
  return or_library(angle.is_covered, angle.sine_after(0), [&] { return call("sin", x); });
}

Expr VectorMath::cos(const Expr& x) const {
  if (prefers_library(x)) return call("cos", x);
  const Angle angle(x);
  return or_library(angle.is_covered, angle.sine_after(1), [&] { return call("cos", x); });
}

Expr VectorMath::tan(const Expr& x) const {
  if (prefers_library(x)) return call("tan", x);
  const Angle angle(x);
  return or_library(angle.is_covered, angle.sine_after(0) / angle.sine_after(1),
                    [&] { return call("tan", x); });
}

Expr VectorMath::asin(const Expr& x) const {
  if (prefers_library(x)) return call("asin", x);
  return call("copysign", angle_of(other_leg(x), call("fabs", x)), x);
}

Expr VectorMath::acos(const Expr& x) const {
  if (prefers_library(x)) return call("acos", x);
  const Expr angle = angle_of(call("fabs", x), other_leg(x));
  return select(x < 0, pi - angle, angle);
}

Expr VectorMath::atan(const Expr& x) const {
  if (prefers_library(x)) return call("atan", x);
  return call("copysign", angle_of(x.builder()->constant(x.type(), 1), call("fabs", x)), x);
}

Expr VectorMath::pow(const Expr& x, const Expr& y) const {
  if (prefers_library(x)) return call("pow", x, y);
  const Expr size = call("fabs", x);
  const Expr log2_result = precise_log2(size) * cast(y, DType::f64);
  const Expr roughly = cast(log2_result, DType::f32);
  const Expr rounded = roughly + kRounder;
  const Expr rest = cast(log2_result - cast(rounded - kRounder, DType::f64), DType::f32);
  const Expr power =
      select(equal(x, 0), 0, exp2(rest) * power_of_two(bitcast(rounded, DType::u32)));
  const Expr is_whole = equal(call("rint", y), y);
  const Expr is_odd = is_whole & !equal(call("rint", y * 0.5), y * 0.5);
  const Expr is_ordinary = (size >= std::numeric_limits<float>::min()) & (size < kInfinity) &
                           (call("fabs", roughly) < 125) & ((x > 0) | is_whole);
  return or_library(is_ordinary | (equal(x, 0) & (y > 0)),
                    select(is_odd, call("copysign", power, x), power),
                    [&] { return call("pow", x, y); });
}

}  // namespace graft::kernelgen
