// The coefficients are minimax fits over the ranges that the comments give.
#include "kernelgen/fusion/vector_math.hpp"

#include <initializer_list>
#include <limits>
#include <numbers>

namespace graft::kernelgen {
namespace {

using std::numbers::log2e;
using std::numbers::sqrt2;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kFractionBits = 23;
constexpr int kExponentBias = 127;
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
  return polynomial(r, {1, 0.999999707, 0.499991483, 0.166676376, 0.0418980974, 0.00829028345});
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
  return polynomial(r, {1, 0.693146978, 0.240222421, 0.0555073374, 0.00967151266, 0.00132647269}) *
         power_of_two(bitcast(rounded, DType::u32));
}

// The standard normal distribution's mass above x >= 0. Its logarithm is fitted on [0, 6], and goes
// on falling until the result is 0.
Expr normal_tail(const Expr& x) {
  const Expr log2_tail =
      polynomial(at_most(x, 14), {-1, -1.1511196, -0.459058503, -0.0529911084, 0.00779391098,
                                  -0.000680220486, 2.30772315e-05});
  return exp2(at_least(log2_tail, -kExponentBias));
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
  constexpr int64_t kRootOfHalf = 0x3f3504f3;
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
  return numerator / (exp_of_bounded(at_most(at_least(-x, -88), 89)) + 1);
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

}  // namespace graft::kernelgen
