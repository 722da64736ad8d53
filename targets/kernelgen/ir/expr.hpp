// Values of the loop IR with C++ operators, so that a schedule reads like the code that it makes.
#pragma once

#include <concepts>
#include <string_view>
#include <vector>

#include "kernelgen/ir/kernel.hpp"
#include "kernelgen/ir/size.hpp"

namespace graft::kernelgen {

class Builder;

// An instruction's result, or a literal. A literal takes the type of the operand beside it, and a
// scalar is repeated to the lanes of the one beside it.
//
// An index (a scalar i64) is held as an instruction plus a number. Arithmetic on that number
// happens here, so unrolled code shares one address and differs only in displacements.
class Expr {
 public:
  Expr() = default;
  Expr(std::integral auto number) : number_(static_cast<int64_t>(number)) {}
  // An open size becomes a parameter of the kernel that this thread is writing.
  Expr(const Size& size);
  Expr(double real) : type_{DType::f64, 1}, real_(real) {}
  Expr(Builder* builder, Ref ref, Type type, int64_t addend = 0)
      : builder_(builder), ref_(ref), type_(type), number_(addend) {}

  Type type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  int64_t lanes() const { return type_.lanes; }

  bool is_literal() const { return builder_ == nullptr; }
  // Whether it is an integer or a condition that is known now; `number` is then its value.
  bool is_known() const { return is_literal() && dtype() == DType::i64; }
  bool is(int64_t number) const { return is_known() && number_ == number; }
  bool is_index() const { return type_ == Type{}; }

  Builder* builder() const { return builder_; }
  Ref ref() const { return ref_; }
  int64_t number() const { return number_; }
  double real() const { return is_known() ? static_cast<double>(number_) : real_; }

 private:
  Builder* builder_ = nullptr;
  Ref ref_ = kNoRef;
  Type type_;
  int64_t number_ = 0;
  double real_ = 0;
};

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator%(const Expr& a, const Expr& b);
// A size may be 0 where nothing that depends on the result runs, and must not trap there.
Expr operator/(const Expr& a, const std::same_as<Size> auto& b) { return a / Expr(larger(b, 1)); }
Expr operator%(const Expr& a, const std::same_as<Size> auto& b) { return a % Expr(larger(b, 1)); }
Expr operator-(const Expr& a);
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator^(const Expr& a, const Expr& b);
Expr operator<<(const Expr& a, const Expr& b);
Expr operator>>(const Expr& a, const Expr& b);
Expr operator!(const Expr& condition);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
inline Expr operator>(const Expr& a, const Expr& b) { return b < a; }
inline Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
Expr equal(const Expr& a, const Expr& b);

Expr multiply_add(const Expr& a, const Expr& b, const Expr& c);
Expr multiply_add_in_f16(const Expr& a, const Expr& b, const Expr& c);
Expr fold_sub_group(std::string_view how, const Expr& value);
Expr dot(const Expr& a, const Expr& b, const Expr& sums);
Expr matrix_dot(const Expr& a, const Expr& b, const Expr& sums);
Expr select(const Expr& condition, const Expr& a, const Expr& b);
Expr cast(const Expr& value, DType to);
// Of a float that is known to be such an integer.
Expr cast_whole(const Expr& value, DType to);
Expr bitcast(const Expr& value, DType to);
Expr bitcast(const Expr& value, Type to);
Expr call(std::string_view function, const Expr& a);
Expr call(std::string_view function, const Expr& a, const Expr& b);

// One instruction each. A NaN in `value` comes through; one in `bound` is ignored.
inline Expr at_least(const Expr& value, const Expr& bound) {
  return select(value < bound, bound, value);
}
inline Expr at_most(const Expr& value, const Expr& bound) {
  return select(bound < value, bound, value);
}
inline Expr is_nan(const Expr& value) { return !equal(value, value); }
inline Expr is_inside(const Expr& index, const Expr& extent) {
  return (index >= 0) & (index < extent);
}

Expr splat(const Expr& scalar, int64_t lanes);
Expr shuffle(const Expr& a, const Expr& b, std::vector<int32_t> lanes);
Expr take_lanes(const Expr& vector, int64_t first, int64_t count);
Expr join_lanes(const Expr& first, const Expr& second);
// Appends copies of `fill` up to that many lanes.
Expr widen(const Expr& vector, int64_t lanes, const Expr& fill);

// Combines all lanes into a scalar, as a tree.
using Combine = Expr (*)(const Expr&, const Expr&);
Expr fold_lanes(const Expr& vector, Combine combine);
inline Expr any_lane(const Expr& condition) { return fold_lanes(condition, operator|); }

// The first lane of each vector, then the second of each, and so on, cut into as many vectors.
std::vector<Expr> interleave(const std::vector<Expr>& vectors);
// Transposes a square of vectors, whose side is a power of two.
std::vector<Expr> transpose_square(std::vector<Expr> rows);

// The type in which arithmetic on `dtype` is done.
constexpr DType computed_as(DType dtype) {
  return dtype == DType::f16 || dtype == DType::bf16 ? DType::f32 : dtype;
}
inline Expr promote(const Expr& value) { return cast(value, computed_as(value.dtype())); }

}  // namespace graft::kernelgen
