// Symbolic extents in a form that outlives their graph: a codegen stores them in its payload, and
// the runtime computes them from the symbols' values.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "graft/cxx/extent.hpp"

namespace graft {

// A reference is a number that is not negative, or `~index` into a run's values: first those of the
// symbols, then those of the formulas. A formula refers only to what comes before it.
struct Formula {
  int64_t kind = GRAFT_EXTENT_ADD;
  int64_t left = 0;
  int64_t right = 0;
};

class FormulaWriter {
 public:
  // The symbols in the order of their values, which for a partition is `graph.symbols()`.
  explicit FormulaWriter(const Shape& symbols) {
    for (const Extent symbol : symbols) remember(symbol);
  }

  // A reference to the extent. What extents share is computed once.
  int64_t add(Extent extent) {
    if (extent.is_number()) return extent.number();
    if (const auto known = references_.find(extent.handle()); known != references_.end())
      return known->second;
    if (extent.is_symbol()) throw internal_error("the symbol '", extent, "' was not listed");
    const Formula formula{extent.kind(), add(extent.left()), add(extent.right())};
    formulas_.push_back(formula);
    return remember(extent);
  }
  Dims add(const Shape& shape) {
    Dims references;
    references.reserve(shape.size());
    for (const Extent extent : shape) references.push_back(add(extent));
    return references;
  }

  const std::vector<Formula>& formulas() const { return formulas_; }

 private:
  int64_t remember(Extent extent) {
    const int64_t reference = ~std::ssize(references_);
    return references_[extent.handle()] = reference;
  }

  std::unordered_map<graft_extent, int64_t> references_;
  std::vector<Formula> formulas_;
};

// Throws `invalid_input` on a reference past the values, which only a damaged payload has.
inline int64_t value_of(int64_t reference, std::span<const int64_t> values) {
  if (reference >= 0) return reference;
  if (~reference >= std::ssize(values)) throw invalid_input("a formula for an extent is damaged");
  return values[~reference];
}

// Throws `invalid_input` on overflow. The result may be negative.
inline int64_t evaluate_formula(const Formula& formula, std::span<const int64_t> values) {
  const int64_t a = value_of(formula.left, values);
  const int64_t b = value_of(formula.right, values);
  int64_t result = 0;
  bool overflowed = false;
  switch (formula.kind) {
    case GRAFT_EXTENT_ADD: overflowed = __builtin_add_overflow(a, b, &result); break;
    case GRAFT_EXTENT_SUB: overflowed = __builtin_sub_overflow(a, b, &result); break;
    case GRAFT_EXTENT_MUL: overflowed = __builtin_mul_overflow(a, b, &result); break;
    case GRAFT_EXTENT_MIN: return std::min(a, b);
    case GRAFT_EXTENT_MAX: return std::max(a, b);
    default:
      if (formula.kind != GRAFT_EXTENT_FLOOR_DIV || b <= 0)
        throw invalid_input("a formula for an extent is damaged");
      return (a / b) - (a % b < 0 ? 1 : 0);
  }
  if (overflowed) throw invalid_input("with these shapes, an extent does not fit 64 bits");
  return result;
}

// Allocates only if `values` has no room for the symbols and the formulas.
inline void evaluate_formulas(std::span<const Formula> formulas, std::span<const int64_t> symbols,
                              std::vector<int64_t>& values) {
  values.assign(symbols.begin(), symbols.end());
  for (const Formula& formula : formulas) values.push_back(evaluate_formula(formula, values));
}

}  // namespace graft
