// The normal form of extents: polynomials with integer coefficients over atoms.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/extents.hpp"

namespace graft::host {

struct Atom;

// A product of atoms, sorted by their text. The empty one is 1.
using Monomial = std::vector<const Atom*>;

// Higher degrees first, then by text, so that no order depends on when an atom was made.
struct MonomialOrder {
  bool operator()(const Monomial& a, const Monomial& b) const;
};

// All arithmetic throws if a coefficient overflows.
class Polynomial {
 public:
  using Terms = std::map<Monomial, int64_t, MonomialOrder>;

  Polynomial(int64_t number = 0) { add_term({}, number); }
  Polynomial(const Monomial& monomial, int64_t coefficient) { add_term(monomial, coefficient); }

  // No coefficient is 0.
  const Terms& terms() const { return terms_; }
  std::optional<int64_t> number() const;
  // Null unless the polynomial is just that atom.
  const Atom* atom() const;
  Bounds bounds() const;
  std::string to_text() const;

  friend Polynomial operator+(Polynomial a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + (b * -1); }
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  // Empty if the division leaves a remainder.
  std::optional<Polynomial> divide_exactly(const Polynomial& divisor) const;

 private:
  void add_term(const Monomial& monomial, int64_t coefficient);

  Terms terms_;
};

// What does not multiply out: a symbol, a floor division, a minimum or a maximum. Atoms are
// interned by their text.
struct Atom {
  graft_extent_kind kind = GRAFT_EXTENT_SYMBOL;
  std::string text;
  Bounds bounds;
  std::string symbol;
  Polynomial left;
  Polynomial right;
};

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_mul(int64_t a, int64_t b);
// For a positive divisor.
inline int64_t floor_div(int64_t a, int64_t b) { return (a / b) - (a % b < 0 ? 1 : 0); }

}  // namespace graft::host
