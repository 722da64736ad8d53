// The values of formulas in a script: each one word, or a range of what it may turn out to be.
#pragma once

#include "cpu/export/script.hpp"
#include "graft/cxx/artifact.hpp"

namespace graft::cpu {

// Both ends are included.
struct Range {
  Range(const Word& low_end, const Word& high_end) : low(low_end), high(high_end) {}
  explicit Range(const Word& exact = 0) : low(exact), high(exact) {}
  bool is_exact() const { return low.is(high); }

  Word low;
  Word high;
};

inline Word combine(int64_t kind, const Word& a, const Word& b) {
  switch (kind) {
    case GRAFT_EXTENT_ADD: return a + b;
    case GRAFT_EXTENT_SUB: return a - b;
    case GRAFT_EXTENT_MUL: return a * b;
    case GRAFT_EXTENT_MIN: return least(a, b);
    case GRAFT_EXTENT_MAX: return most(a, b);
    default: return apply(Action::floor_divide, a, b);
  }
}

inline Range combine(int64_t kind, const Range& a, const Range& b) {
  if (a.is_exact() && b.is_exact()) return Range(combine(kind, a.low, b.low));
  if (kind == GRAFT_EXTENT_SUB) return {a.low - b.high, a.high - b.low};
  const auto keeps_order = [](const Range& factor) {
    return factor.is_exact() && factor.low.constant().value_or(-1) >= 0;
  };
  const bool is_product = kind == GRAFT_EXTENT_MUL;
  if (is_product ? keeps_order(a) || keeps_order(b)
                 : kind != GRAFT_EXTENT_FLOOR_DIV || b.is_exact())
    return {combine(kind, a.low, b.low), combine(kind, a.high, b.high)};
  Range all(combine(kind, a.low, b.low));
  for (const Word& corner :
       {combine(kind, a.low, b.high), combine(kind, a.high, b.low), combine(kind, a.high, b.high)})
    all = {least(all.low, corner), most(all.high, corner)};
  return all;
}

// What the references of a program or a plan stand for, as far as its symbols are bound.
template <class Value>
class Extents {
 public:
  Extents(size_t symbol_count, const std::vector<Formula>& formulas)
      : symbol_count_(symbol_count), formulas_(formulas), values_(symbol_count + formulas.size()) {}

  bool is_known(int64_t reference) const { return reference >= 0 || values_[~reference]; }
  Value operator()(int64_t reference) const {
    if (reference >= 0) return Value(reference);
    if (const std::optional<Value>& value = values_[~reference]) return *value;
    throw internal_error("an extent is needed before it is known");
  }
  std::vector<Value> operator()(const Dims& references) const {
    std::vector<Value> values;
    for (const int64_t reference : references) values.push_back((*this)(reference));
    return values;
  }

  void bind(size_t symbol, const Value& value) { values_[symbol] = value; }

  void compute_all_that_can_be() { compute(std::vector<bool>(values_.size(), true)); }

  void compute_only(const Dims& references) {
    std::vector<bool> is_wanted(values_.size());
    const auto want = [&](int64_t reference) {
      if (reference < 0) is_wanted[~reference] = true;
    };
    std::ranges::for_each(references, want);
    for (size_t i = formulas_.size(); i-- > 0;) {
      if (!is_wanted[symbol_count_ + i]) continue;
      want(formulas_[i].left);
      want(formulas_[i].right);
    }
    compute(is_wanted);
  }

 private:
  void compute(const std::vector<bool>& is_wanted) {
    for (size_t at = symbol_count_; const auto& [kind, left, right] : formulas_) {
      if (is_wanted[at] && !values_[at] && is_known(left) && is_known(right))
        values_[at] = combine(kind, (*this)(left), (*this)(right));
      ++at;
    }
  }

  size_t symbol_count_;
  const std::vector<Formula>& formulas_;
  std::vector<std::optional<Value>> values_;
};

// Those of a partition's plan, of which only `wanted` are computed.
template <class Value>
Extents<Value> extents_of_plan(const std::vector<Value>& symbols,
                               const std::vector<Formula>& formulas, const Dims& wanted) {
  Extents<Value> extents(symbols.size(), formulas);
  for (size_t i = 0; i < symbols.size(); ++i) extents.bind(i, symbols[i]);
  extents.compute_only(wanted);
  return extents;
}

// 1 or 0.
inline Word holds(int64_t relation, const Word& left, const Word& right, const Word& guard) {
  const Word is_met = relation == GRAFT_RELATION_EQUAL ? same(left, right) : at_most(left, right);
  return guard.constant().value_or(0) != 0 ? is_met : most(is_met, negated(guard));
}

inline Word bytes_of(DType dtype, const Words& shape) {
  Word bytes = byte_width(dtype);
  for (const Word& extent : shape) bytes = bytes * extent;
  return bytes;
}

}  // namespace graft::cpu
