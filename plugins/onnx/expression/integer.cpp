#include "expression/integer.hpp"

namespace graft::onnx {
namespace {

// An extent cannot be a negative number, so what may turn out to be one is lifted by this first.
constexpr int64_t kLift = int64_t{1} << 60;

int64_t checked(bool overflowed, int64_t result) {
  if (overflowed || result == INT64_MIN) throw invalid_input("an extent does not fit 64 bits");
  return result;
}

}  // namespace

Integer::Integer(Extent length) : Integer(of(length, {0, INT64_MAX})) {}

Integer Integer::of(Extent expression, Bounds known) {
  if (expression.is_number()) return expression.number();
  Integer integer;
  integer.expression_ = expression;
  integer.bounds_ = {std::max(expression.bounds().min, known.min),
                     std::min(expression.bounds().max, known.max)};
  return integer;
}

Integer operator+(const Integer& a, const Integer& b) {
  if (a.is_number() && b.is_number()) {
    int64_t sum = 0;
    const bool overflowed = __builtin_add_overflow(a.number(), b.number(), &sum);
    return checked(overflowed, sum);
  }
  if (a.is_number()) return b + a;
  const bool is_positive = a.bounds_.min >= 0 && b.bounds_.min >= 0;
  const Bounds known{is_positive ? 0 : INT64_MIN, INT64_MAX};
  if (b.is_number()) {
    return Integer::of(
        b.number() < 0 ? a.expression_ - -checked(false, b.number()) : a.expression_ + b.number(),
        known);
  }
  const Extent lifted = a.expression_ + kLift + b.expression_;
  return lifted.is_number() ? lifted.number() - kLift : Integer::of(lifted - kLift, known);
}

Integer operator*(const Integer& a, const Integer& b) {
  if (a.is_number() && b.is_number()) {
    int64_t product = 0;
    const bool overflowed = __builtin_mul_overflow(a.number(), b.number(), &product);
    return checked(overflowed, product);
  }
  if (a.is_number()) return b * a;
  if (b.is_number() && b.number() < 0)
    return Integer::of(Extent(0) - (a.expression_ * -checked(false, b.number())));
  const bool is_positive = a.bounds_.min >= 0 && b.bounds_.min >= 0;
  return Integer::of(a.expression_ * b.extent(), {is_positive ? 0 : INT64_MIN, INT64_MAX});
}

Integer Integer::choose(Extent (*pick)(Extent, Extent), const Integer& a, const Integer& b) {
  if (a.is_number() && a.number() < 0) return choose(pick, 0, b - a) + a;
  if (b.is_number() && b.number() < 0) return choose(pick, b, a);
  return of(pick(a.extent(), b.extent()));
}

Integer Integer::min(const Integer& a, const Integer& b) {
  if (a.bounds_.max <= b.bounds_.min) return a;
  if (b.bounds_.max <= a.bounds_.min) return b;
  Integer least = choose(Extent::min, a, b);
  least.bounds_.min = std::max(least.bounds_.min, std::min(a.bounds_.min, b.bounds_.min));
  return least;
}

Integer Integer::max(const Integer& a, const Integer& b) {
  if (a.bounds_.max <= b.bounds_.min) return b;
  if (b.bounds_.max <= a.bounds_.min) return a;
  return choose(Extent::max, a, b);
}

Integer Integer::floor_div(const Integer& a, const Integer& b) {
  if (b.is_number() && b.number() <= 0) throw invalid_input("an extent is divided by ", b);
  if (a.is_number() && b.is_number())
    return (a.number() / b.number()) - (a.number() % b.number() < 0 ? 1 : 0);
  if (a.bounds_.max < 0) return floor_div(b - a - 1, b) * -1;
  return of(a.extent() / b.extent(), {a.bounds_.min >= 0 ? 0 : INT64_MIN, INT64_MAX});
}

Integer Integer::less(const Integer& a, const Integer& b) {
  if (a.bounds_.max < b.bounds_.min) return 1;
  if (a.bounds_.min >= b.bounds_.max) return 0;
  return min(max(b - a, 0), 1);
}

Integer Integer::equal(const Integer& a, const Integer& b) { return 1 - less(a, b) - less(b, a); }

}  // namespace graft::onnx
