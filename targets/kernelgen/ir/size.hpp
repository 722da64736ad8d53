// An extent, a stride or an offset: a number, or a polynomial over a partition's symbols.
//
// It has no order, and `==` says that two are equal for all values of the symbols. So a schedule
// cannot take an open size for a number by mistake: it has to ask for a bound or a typical value.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graft/cxx/formulas.hpp"
#include "kernelgen/machine.hpp"

namespace graft::kernelgen {

class Size {
 public:
  Size(int64_t number = 0) : number_(number) {}
  static Size of(Extent extent);

  bool is_fixed() const { return !terms_; }
  int64_t number() const;

  // The bounds saturate at plus or minus `kUnbounded`.
  static constexpr int64_t kUnbounded = int64_t{1} << 62;
  int64_t lowest() const;
  int64_t highest() const;
  // Divides all of its values.
  int64_t multiple() const;
  // For choices that are about speed alone.
  int64_t typical() const;
  // Its value if each symbol is as near to `scale` as its range allows.
  int64_t at_scale(int64_t scale) const;

  friend bool operator==(const Size& a, const Size& b);
  friend Size operator+(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b) { return a + b * -1; }
  friend Size operator-(const Size& a) { return a * -1; }
  Size& operator+=(const Size& other) { return *this = *this + other; }
  Size& operator*=(const Size& other) { return *this = *this * other; }

  // Rounds down. A divisor that turns out to be 0 counts as 1: all that it measures is empty then.
  friend Size operator/(const Size& a, const Size& b);
  friend Size operator%(const Size& a, const Size& b) { return a - a / b * b; }
  // Nothing unless the division is exact for all values.
  std::optional<Size> divided_exactly(const Size& divisor) const;

  friend Size smaller(const Size& a, const Size& b) { return extreme(GRAFT_EXTENT_MIN, a, b); }
  friend Size larger(const Size& a, const Size& b) { return extreme(GRAFT_EXTENT_MAX, a, b); }

  // An open one is "n": names of symbols are the user's text, and stay out of generated code.
  friend std::string to_string(const std::same_as<Size> auto& size) {
    return size.is_fixed() ? concat(size.number_) : "n";
  }

 private:
  friend class SizeWriter;
  struct Atom;
  struct Terms;

  explicit Size(Terms terms);
  static Size of_atom(graft_extent_kind kind, const Size& left, const Size& right);
  static Size extreme(graft_extent_kind kind, const Size& a, const Size& b);
  Terms terms() const;
  std::string key() const;

  int64_t number_ = 0;
  std::shared_ptr<const Terms> terms_;
};

inline Size ceil_div(const Size& a, const Size& b) {
  const Size divisor = larger(b, 1);
  return (a + divisor - 1) / divisor;
}
inline Size round_up(const Size& a, int64_t b) { return ceil_div(a, b) * b; }
// 1 or 0.
inline Size is_less(const Size& a, const Size& b) { return smaller(larger(b - a, 0), 1); }

using Sizes = std::vector<Size>;

Sizes sizes_of(const Shape& shape);
inline Sizes sizes_of(const Dims& dims) { return {dims.begin(), dims.end()}; }
// All have to be fixed.
Dims numbers_of(const Sizes& sizes);
Size product(const Sizes& sizes);

// Writes sizes as the references and formulas of graft/cxx/formulas.hpp.
class SizeWriter {
 public:
  explicit SizeWriter(const Shape& symbols);

  int64_t add(const Size& size);
  Dims add(const Sizes& sizes);
  const std::vector<Formula>& formulas() const { return formulas_; }

 private:
  int64_t add(const Size::Atom& atom);
  int64_t add(graft_extent_kind kind, int64_t left, int64_t right);

  std::map<std::string, int64_t> symbols_;
  std::map<std::array<int64_t, 3>, int64_t> known_;
  std::vector<Formula> formulas_;
};

}  // namespace graft::kernelgen
