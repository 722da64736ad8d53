#include "graph/polynomial.hpp"

#include <iterator>

#include "graph/limits.hpp"

namespace graft::host {
namespace {

bool by_text(const Atom* a, const Atom* b) { return a->text < b->text; }

// The lowest value counts as an overflow too, so that every number can be negated.
int64_t unless_overflowed(bool overflowed, int64_t result) {
  if (overflowed || result == INT64_MIN) throw invalid_input("an extent does not fit 64 bits");
  return result;
}

// A run fails if an extent overflows, so bounds may stop at the ends of the type.
int64_t saturated_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (!__builtin_mul_overflow(a, b, &product)) return std::max(product, -INT64_MAX);
  return (a < 0) == (b < 0) ? INT64_MAX : -INT64_MAX;
}

// A sum that has reached the `end` which it bounds stays there.
int64_t saturated_add(int64_t a, int64_t b, int64_t end) {
  int64_t sum = 0;
  if (a == end || b == end) return end;
  if (!__builtin_add_overflow(a, b, &sum)) return std::max(sum, -INT64_MAX);
  return a < 0 ? -INT64_MAX : INT64_MAX;
}

Bounds multiply(Bounds a, Bounds b) {
  const auto [min, max] = std::minmax({saturated_mul(a.min, b.min), saturated_mul(a.min, b.max),
                                       saturated_mul(a.max, b.min), saturated_mul(a.max, b.max)});
  return {min, max};
}

std::string term_text(const Monomial& monomial, int64_t magnitude) {
  std::string text = magnitude == 1 && !monomial.empty() ? "" : concat(magnitude);
  const bool is_product = magnitude != 1 || monomial.size() > 1;
  for (const Atom* atom : monomial) {
    if (!text.empty()) text += " * ";
    const bool needs_brackets = is_product && atom->kind == GRAFT_EXTENT_FLOOR_DIV;
    text += needs_brackets ? concat('(', atom->text, ')') : atom->text;
  }
  return text;
}

}  // namespace

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  const bool overflowed = __builtin_add_overflow(a, b, &sum);
  return unless_overflowed(overflowed, sum);
}

int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  const bool overflowed = __builtin_mul_overflow(a, b, &product);
  return unless_overflowed(overflowed, product);
}

bool MonomialOrder::operator()(const Monomial& a, const Monomial& b) const {
  if (a.size() != b.size()) return a.size() > b.size();
  return std::ranges::lexicographical_compare(a, b, by_text);
}

void Polynomial::add_term(const Monomial& monomial, int64_t coefficient) {
  int64_t& sum = terms_[monomial];
  sum = checked_add(sum, coefficient);
  if (sum == 0) terms_.erase(monomial);
}

std::optional<int64_t> Polynomial::number() const {
  if (terms_.empty()) return 0;
  const auto& [monomial, coefficient] = *terms_.begin();
  return monomial.empty() ? std::optional(coefficient) : std::nullopt;
}

const Atom* Polynomial::atom() const {
  if (terms_.size() != 1) return nullptr;
  const auto& [monomial, coefficient] = *terms_.begin();
  return coefficient == 1 && monomial.size() == 1 ? monomial.front() : nullptr;
}

Bounds Polynomial::bounds() const {
  Bounds sum;
  for (const auto& [monomial, coefficient] : terms_) {
    Bounds term{coefficient, coefficient};
    for (const Atom* atom : monomial) term = multiply(term, atom->bounds);
    sum = {saturated_add(sum.min, term.min, -INT64_MAX),
           saturated_add(sum.max, term.max, INT64_MAX)};
  }
  return sum;
}

std::string Polynomial::to_text() const {
  std::string added;
  std::string subtracted;
  for (const auto& [monomial, coefficient] : terms_) {
    if (coefficient < 0) {
      subtracted += " - " + term_text(monomial, -coefficient);
    } else {
      added += (added.empty() ? "" : " + ") + term_text(monomial, coefficient);
    }
  }
  return (added.empty() ? "0" : added) + subtracted;
}

Polynomial operator+(Polynomial a, const Polynomial& b) {
  for (const auto& [monomial, coefficient] : b.terms_) a.add_term(monomial, coefficient);
  return a;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [left, left_coefficient] : a.terms_) {
    for (const auto& [right, right_coefficient] : b.terms_) {
      Monomial merged;
      std::ranges::merge(left, right, std::back_inserter(merged), by_text);
      product.add_term(merged, checked_mul(left_coefficient, right_coefficient));
    }
  }
  return product;
}

std::optional<Polynomial> Polynomial::divide_exactly(const Polynomial& divisor) const {
  const auto& [lead, lead_coefficient] = *divisor.terms_.begin();
  Polynomial quotient;
  Polynomial rest = *this;
  // A quotient with more terms than this could not be written down.
  while (!rest.terms_.empty() && quotient.terms_.size() < kMaxExtentText) {
    const auto& [monomial, coefficient] = *rest.terms_.begin();
    if (coefficient % lead_coefficient != 0 || !std::ranges::includes(monomial, lead, by_text))
      return std::nullopt;
    Monomial factor;
    std::ranges::set_difference(monomial, lead, std::back_inserter(factor), by_text);
    const Polynomial step(factor, coefficient / lead_coefficient);
    quotient = std::move(quotient) + step;
    rest = rest - (step * divisor);
  }
  return rest.terms_.empty() ? std::optional(quotient) : std::nullopt;
}

}  // namespace graft::host
