// An element of a shape operand: a number of either sign, or an expression over symbols.
#pragma once

#include "graft/cxx/extent.hpp"

namespace graft::onnx {

// All arithmetic throws on overflow.
class Integer {
 public:
  Integer(int64_t number = 0) : bounds_{number, number} {}
  // The length of an axis, which is known not to be negative.
  explicit Integer(Extent length);

  bool is_number() const { return expression_.is_number(); }
  // Throws `unsupported` if it is none.
  int64_t number() const { return is_number() ? bounds_.min : expression_.number(); }
  // Throws `invalid_input` for a negative number.
  Extent extent() const { return is_number() ? Extent(bounds_.min) : expression_; }
  Bounds bounds() const { return bounds_; }
  bool is(int64_t number) const { return is_number() && bounds_.min == number; }

  friend Integer operator+(const Integer& a, const Integer& b);
  friend Integer operator*(const Integer& a, const Integer& b);
  friend Integer operator-(const Integer& a, const Integer& b) { return a + (b * -1); }
  static Integer min(const Integer& a, const Integer& b);
  static Integer max(const Integer& a, const Integer& b);
  // The divisor has to be positive.
  static Integer floor_div(const Integer& a, const Integer& b);
  static Integer ceil_div(const Integer& a, const Integer& b) { return floor_div(a + b - 1, b); }
  // These are 1 or 0.
  static Integer less(const Integer& a, const Integer& b);
  static Integer equal(const Integer& a, const Integer& b);

  friend std::string to_string(std::same_as<Integer> auto integer) {
    return integer.is_number() ? concat(integer.bounds_.min) : concat(integer.expression_);
  }

 private:
  static Integer of(Extent expression, Bounds known = {INT64_MIN, INT64_MAX});
  static Integer choose(Extent (*pick)(Extent, Extent), const Integer& a, const Integer& b);

  Extent expression_;  // 0 for a number.
  Bounds bounds_;
};

using Integers = std::vector<Integer>;

inline Shape to_extents(const Integers& integers) {
  Shape shape;
  shape.reserve(integers.size());
  for (const Integer& integer : integers) shape.push_back(integer.extent());
  return shape;
}

}  // namespace graft::onnx
