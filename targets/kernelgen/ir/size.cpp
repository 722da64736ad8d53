#include "kernelgen/ir/size.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace graft::kernelgen {
namespace {

// Doubles, so that a product of wide ranges does not overflow.
struct Estimate {
  double lowest, highest, typical;

  Estimate operator+(const Estimate& b) const {
    return {lowest + b.lowest, highest + b.highest, typical + b.typical};
  }
  Estimate operator*(const Estimate& b) const {
    const auto [low, high] = std::minmax(
        {lowest * b.lowest, lowest * b.highest, highest * b.lowest, highest * b.highest});
    return {low, high, typical * b.typical};
  }
};

Estimate exactly(int64_t number) {
  const auto real = static_cast<double>(number);
  return {real, real, real};
}

// Halfway through the range on a logarithmic scale, where no limit means 128.
Estimate estimate_symbol(Bounds bounds) {
  const auto lowest = static_cast<double>(bounds.min);
  const auto highest = static_cast<double>(bounds.max);
  const double middle = std::sqrt(std::max(lowest, 2.0) * std::min(highest, 8192.0));
  return {lowest, highest, std::clamp(std::round(middle), lowest, highest)};
}

Estimate estimate_operation(graft_extent_kind kind, Estimate a, Estimate b) {
  if (kind == GRAFT_EXTENT_MIN)
    return {std::min(a.lowest, b.lowest), std::min(a.highest, b.highest),
            std::min(a.typical, b.typical)};
  if (kind == GRAFT_EXTENT_MAX)
    return {std::max(a.lowest, b.lowest), std::max(a.highest, b.highest),
            std::max(a.typical, b.typical)};
  const auto [low, high] = std::minmax(
      {a.lowest / b.lowest, a.lowest / b.highest, a.highest / b.lowest, a.highest / b.highest});
  return {std::floor(low), std::floor(high), std::floor(a.typical / b.typical)};
}

int64_t saturated(double value) {
  constexpr auto kLimit = static_cast<double>(Size::kUnbounded);
  // Past 2^53 a double is no exact bound.
  if (std::abs(value) > 0x1p53) value = std::copysign(kLimit, value);
  return static_cast<int64_t>(value);
}

Error overflow() { return unsupported("a tensor's size does not fit 64 bits"); }

int64_t checked_add(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) throw overflow();
  return a;
}

int64_t checked_mul(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) throw overflow();
  return a;
}

int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

std::string symbol_key(Extent symbol) { return concat("s", -symbol.handle()); }

}  // namespace

// What does not multiply out: a symbol, a quotient, a minimum or a maximum.
struct Size::Atom {
  graft_extent_kind kind;
  std::string key;  // Equal atoms have the same.
  Estimate estimate;
  Size left;
  Size right;
};

struct Size::Terms {
  struct Factor {
    std::shared_ptr<const Atom> atom;
    bool operator==(const Factor& other) const { return atom->key == other.atom->key; }
    bool operator<(const Factor& other) const { return atom->key < other.atom->key; }
  };
  using Monomial = std::vector<Factor>;  // Sorted.
  // Higher degrees first, which is an order that long division needs.
  struct Order {
    bool operator()(const Monomial& a, const Monomial& b) const {
      return a.size() != b.size() ? a.size() > b.size() : a < b;
    }
  };

  std::map<Monomial, int64_t, Order> coefficients;

  void add(const Monomial& monomial, int64_t coefficient) {
    int64_t& sum = coefficients[monomial];
    sum = checked_add(sum, coefficient);
    if (sum == 0) coefficients.erase(monomial);
  }

  static Size single(const Monomial& monomial, int64_t coefficient) {
    Terms terms;
    terms.add(monomial, coefficient);
    return Size(std::move(terms));
  }

  Estimate estimate() const {
    Estimate sum = exactly(0);
    for (const auto& [monomial, coefficient] : coefficients) {
      Estimate term = exactly(coefficient);
      for (const Factor& factor : monomial) term = term * factor.atom->estimate;
      sum = sum + term;
    }
    return sum;
  }
};

Size::Size(Terms terms) {
  const auto& all = terms.coefficients;
  if (all.empty()) return;
  if (all.begin()->first.empty()) {
    number_ = all.begin()->second;
  } else {
    terms_ = std::make_shared<const Terms>(std::move(terms));
  }
}

Size::Terms Size::terms() const {
  if (terms_) return *terms_;
  Terms constant;
  constant.add({}, number_);
  return constant;
}

std::string Size::key() const {
  std::string text;
  for (const auto& [monomial, coefficient] : terms().coefficients) {
    text += concat('+', coefficient);
    for (const Terms::Factor& factor : monomial) text += '*' + factor.atom->key;
  }
  return text;
}

Size Size::of(Extent extent) {
  if (extent.is_number()) return extent.number();
  if (extent.is_symbol()) {
    const Atom symbol{GRAFT_EXTENT_SYMBOL, symbol_key(extent), estimate_symbol(extent.bounds())};
    return Terms::single({{std::make_shared<const Atom>(symbol)}}, 1);
  }
  const Size a = of(extent.left());
  const Size b = of(extent.right());
  switch (extent.kind()) {
    case GRAFT_EXTENT_ADD: return a + b;
    case GRAFT_EXTENT_SUB: return a - b;
    case GRAFT_EXTENT_MUL: return a * b;
    case GRAFT_EXTENT_FLOOR_DIV: return a / b;
    default: return extreme(extent.kind(), a, b);
  }
}

Size Size::of_atom(graft_extent_kind kind, const Size& left, const Size& right) {
  const Atom atom{kind, concat(kind, '(', left.key(), ',', right.key(), ')'),
                  estimate_operation(kind, left.terms().estimate(), right.terms().estimate()), left,
                  right};
  return Terms::single({{std::make_shared<const Atom>(atom)}}, 1);
}

int64_t Size::number() const {
  if (terms_) throw unsupported("a kernel needs a fixed size where a dimension is open");
  return number_;
}

int64_t Size::lowest() const { return terms_ ? saturated(terms_->estimate().lowest) : number_; }
int64_t Size::highest() const { return terms_ ? saturated(terms_->estimate().highest) : number_; }

int64_t Size::at_scale(int64_t scale) const {
  const auto value_of = [&](const Atom& atom) {
    if (atom.kind == GRAFT_EXTENT_SYMBOL)
      return std::clamp(static_cast<double>(scale), atom.estimate.lowest, atom.estimate.highest);
    const auto left = static_cast<double>(atom.left.at_scale(scale));
    const auto right = static_cast<double>(atom.right.at_scale(scale));
    if (atom.kind == GRAFT_EXTENT_FLOOR_DIV) return std::floor(left / std::max(right, 1.0));
    return atom.kind == GRAFT_EXTENT_MIN ? std::min(left, right) : std::max(left, right);
  };
  if (!terms_) return number_;
  double sum = 0;
  for (const auto& [monomial, coefficient] : terms_->coefficients) {
    auto term = static_cast<double>(coefficient);
    for (const Terms::Factor& factor : monomial) term *= value_of(*factor.atom);
    sum += term;
  }
  return saturated(sum);
}

int64_t Size::typical() const {
  if (!terms_) return number_;
  // Small enough for products of a few. Never an empty extent, nor a negative one as n - 12 may be.
  constexpr double kMost = 1 << 30;
  const auto value = static_cast<int64_t>(std::clamp(terms_->estimate().typical, -kMost, kMost));
  return value == 0 || (value < 0 && highest() > 0) ? 1 : value;
}

int64_t Size::multiple() const {
  int64_t common = 0;
  for (const auto& [monomial, coefficient] : terms().coefficients)
    common = std::gcd(common, coefficient);
  return common;
}

bool operator==(const Size& a, const Size& b) {
  if (a.terms_ && b.terms_) return a.terms_->coefficients == b.terms_->coefficients;
  return !a.terms_ && !b.terms_ && a.number_ == b.number_;
}

Size operator+(const Size& a, const Size& b) {
  if (a.is_fixed() && b.is_fixed()) return checked_add(a.number_, b.number_);
  Size::Terms sum = a.terms();
  for (const auto& [monomial, coefficient] : b.terms().coefficients) sum.add(monomial, coefficient);
  return Size(std::move(sum));
}

Size operator*(const Size& a, const Size& b) {
  if (a.is_fixed() && b.is_fixed()) return checked_mul(a.number_, b.number_);
  Size::Terms result;
  const Size::Terms others = b.terms();
  for (const auto& [monomial, coefficient] : a.terms().coefficients) {
    for (const auto& [other, other_coefficient] : others.coefficients) {
      Size::Terms::Monomial both;
      std::merge(monomial.begin(), monomial.end(), other.begin(), other.end(),
                 std::back_inserter(both));
      result.add(both, checked_mul(coefficient, other_coefficient));
    }
  }
  return Size(std::move(result));
}

Size operator/(const Size& a, const Size& b) {
  if (!b.is_fixed()) return Size::of_atom(GRAFT_EXTENT_FLOOR_DIV, a, larger(b, 1));
  const int64_t divisor = std::max<int64_t>(b.number_, 1);
  if (a.is_fixed()) return floor_div(a.number_, divisor);
  Size::Terms whole;
  Size::Terms rest;
  for (const auto& [monomial, coefficient] : a.terms_->coefficients) {
    const bool divides = coefficient % divisor == 0;
    (divides ? whole : rest).add(monomial, divides ? coefficient / divisor : coefficient);
  }
  const Size left_over(std::move(rest));
  return Size(std::move(whole)) + (left_over.is_fixed()
                                       ? left_over / divisor
                                       : Size::of_atom(GRAFT_EXTENT_FLOOR_DIV, left_over, divisor));
}

std::optional<Size> Size::divided_exactly(const Size& divisor) const {
  if (divisor == 0) return std::nullopt;
  const auto [leading, factor] = *divisor.terms().coefficients.begin();
  Size quotient = 0;
  for (Size rest = *this; rest != 0;) {
    const auto [monomial, coefficient] = *rest.terms().coefficients.begin();
    if (coefficient % factor != 0 ||
        !std::includes(monomial.begin(), monomial.end(), leading.begin(), leading.end()))
      return std::nullopt;
    Terms::Monomial others;
    std::set_difference(monomial.begin(), monomial.end(), leading.begin(), leading.end(),
                        std::back_inserter(others));
    const Size step = Terms::single(others, coefficient / factor);
    quotient += step;
    rest = rest - step * divisor;
  }
  return quotient;
}

Size Size::extreme(graft_extent_kind kind, const Size& a, const Size& b) {
  const bool wants_larger = kind == GRAFT_EXTENT_MAX;
  const Size difference = a - b;
  if (difference.lowest() >= 0) return wants_larger ? a : b;
  if (difference.highest() <= 0) return wants_larger ? b : a;
  return a.key() < b.key() ? of_atom(kind, a, b) : of_atom(kind, b, a);
}

Sizes sizes_of(const Shape& shape) {
  Sizes sizes;
  sizes.reserve(shape.size());
  for (const Extent extent : shape) sizes.push_back(Size::of(extent));
  return sizes;
}

Dims numbers_of(const Sizes& sizes) {
  Dims numbers;
  numbers.reserve(sizes.size());
  for (const Size& size : sizes) numbers.push_back(size.number());
  return numbers;
}

Size product(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(1), std::multiplies());
}

SizeWriter::SizeWriter(const Shape& symbols) {
  for (const Extent symbol : symbols) symbols_.emplace(symbol_key(symbol), ~std::ssize(symbols_));
}

int64_t SizeWriter::add(const Size& size) {
  if (size.is_fixed() && size.number_ >= 0) return size.number_;
  int64_t sum = 0;
  for (const auto& [monomial, coefficient] : size.terms().coefficients) {
    int64_t term = std::abs(coefficient);
    for (const auto& factor : monomial) {
      const int64_t value = add(*factor.atom);
      term = term == 1 ? value : add(GRAFT_EXTENT_MUL, term, value);
    }
    if (coefficient < 0) {
      sum = add(GRAFT_EXTENT_SUB, sum, term);
    } else {
      sum = sum == 0 ? term : add(GRAFT_EXTENT_ADD, sum, term);
    }
  }
  return sum;
}

Dims SizeWriter::add(const Sizes& sizes) {
  Dims references;
  references.reserve(sizes.size());
  for (const Size& size : sizes) references.push_back(add(size));
  return references;
}

int64_t SizeWriter::add(const Size::Atom& atom) {
  if (atom.kind == GRAFT_EXTENT_SYMBOL) return symbols_.at(atom.key);
  const int64_t left = add(atom.left);
  return add(atom.kind, left, add(atom.right));
}

int64_t SizeWriter::add(graft_extent_kind kind, int64_t left, int64_t right) {
  const auto [known, is_new] =
      known_.try_emplace({kind, left, right}, ~(std::ssize(symbols_) + std::ssize(formulas_)));
  if (is_new) formulas_.push_back({kind, left, right});
  return known->second;
}

}  // namespace graft::kernelgen
