#include "graph/extents.hpp"

#include <deque>
#include <mutex>
#include <numeric>

#include "graph/limits.hpp"
#include "graph/polynomial.hpp"
#include "graph/syntax.hpp"

namespace graft::host {
namespace {

graft_extent not_negative(int64_t number) {
  if (number < 0) throw invalid_input("an extent of ", number, " is negative");
  return number;
}

std::string within_limit(std::string text) {
  if (text.size() > kMaxExtentText)
    throw unsupported("a symbolic extent is past the limit of ", kMaxExtentText, " characters");
  size_t depth = 0;
  for (const char letter : text) {
    if (letter == ')' && depth > 0) --depth;
    if (letter == '(') ++depth;
    if (depth > kMaxExtentDepth) throw unsupported("a symbolic extent is nested too deeply");
  }
  return text;
}

std::string operand_text(const Polynomial& operand) {
  const Atom* atom = operand.atom();
  const bool is_simple = operand.number() || (atom && atom->kind != GRAFT_EXTENT_FLOOR_DIV);
  return is_simple ? operand.to_text() : concat('(', operand.to_text(), ')');
}

void collect_symbols(const Polynomial& polynomial, std::vector<const Atom*>& symbols) {
  for (const auto& [monomial, coefficient] : polynomial.terms()) {
    for (const Atom* atom : monomial) {
      if (atom->kind != GRAFT_EXTENT_SYMBOL) {
        collect_symbols(atom->left, symbols);
        collect_symbols(atom->right, symbols);
      } else if (std::ranges::count(symbols, atom) == 0) {
        symbols.push_back(atom);
      }
    }
  }
}

}  // namespace

// What is interned never moves or changes, so only the look-ups take the lock.
class ExtentTable::Algebra {
 public:
  Polynomial expression(graft_extent extent) const {
    if (extent >= 0) return extent;
    const std::scoped_lock lock(mutex_);
    const auto index = static_cast<size_t>(~extent);
    if (index >= expressions_.size())
      throw Error(GRAFT_INVALID_USAGE, concat(extent, " is no extent of this graph"));
    return expressions_[index];
  }

  graft_extent handle(const Polynomial& polynomial) {
    if (const auto number = polynomial.number()) return not_negative(*number);
    std::string text = within_limit(polynomial.to_text());
    const std::scoped_lock lock(mutex_);
    if (const auto known = handles_.find(text); known != handles_.end()) return known->second;
    expressions_.push_back(polynomial);
    return handles_[std::move(text)] = -static_cast<graft_extent>(expressions_.size());
  }

  Polynomial intern(const Atom& atom) {
    const std::string text = within_limit(atom.text);
    const std::scoped_lock lock(mutex_);
    return {{&atoms_.try_emplace(text, atom).first->second}, 1};
  }

  std::string unused_name(std::string_view stem) {
    const std::scoped_lock lock(mutex_);
    std::string name;
    do {
      name = concat(stem, '_', fresh_count_++);
    } while (atoms_.contains(word_or_quoted(name)));
    return name;
  }

  Polynomial combine(graft_extent_kind kind, const Polynomial& a, const Polynomial& b) {
    switch (kind) {
      case GRAFT_EXTENT_ADD: return a + b;
      case GRAFT_EXTENT_SUB: return a - b;
      case GRAFT_EXTENT_MUL: return a * b;
      case GRAFT_EXTENT_FLOOR_DIV: return divide(a, b);
      case GRAFT_EXTENT_MIN:
      case GRAFT_EXTENT_MAX: return choose(kind, a, b);
      default: throw Error(GRAFT_INVALID_USAGE, concat(kind, " is no operation on extents"));
    }
  }

  Polynomial substitute(const Polynomial& polynomial, const SymbolValues& values) {
    Polynomial sum;
    for (const auto& [monomial, coefficient] : polynomial.terms()) {
      Polynomial term = coefficient;
      for (const Atom* atom : monomial) term = term * substitute(*atom, values);
      sum = std::move(sum) + term;
    }
    return sum;
  }

 private:
  Polynomial substitute(const Atom& atom, const SymbolValues& values) {
    if (atom.kind != GRAFT_EXTENT_SYMBOL)
      return combine(atom.kind, substitute(atom.left, values), substitute(atom.right, values));
    const auto given = values.find(atom.symbol);
    if (given == values.end()) return {{&atom}, 1};
    if (given->second < 0) return expression(given->second);
    if (given->second < atom.bounds.min || given->second > atom.bounds.max) {
      throw invalid_input("dimension '", atom.symbol, "' is ", given->second,
                          ", outside its range ", atom.bounds.min, "..", atom.bounds.max);
    }
    return given->second;
  }

  Polynomial choose(graft_extent_kind kind, const Polynomial& a, const Polynomial& b) {
    const bool is_min = kind == GRAFT_EXTENT_MIN;
    const Bounds difference = (a - b).bounds();
    if (difference.max <= 0) return is_min ? a : b;
    if (difference.min >= 0) return is_min ? b : a;
    if (a.to_text() < b.to_text()) return choose(kind, b, a);
    const auto pick = [&](int64_t x, int64_t y) {
      return is_min ? std::min(x, y) : std::max(x, y);
    };
    return intern(
        {.kind = kind,
         .text = concat(is_min ? "min(" : "max(", a.to_text(), ", ", b.to_text(), ')'),
         .bounds = {pick(a.bounds().min, b.bounds().min), pick(a.bounds().max, b.bounds().max)},
         .left = a,
         .right = b});
  }

  Polynomial divide(const Polynomial& a, const Polynomial& b) {
    const auto refusal = [&] {
      return invalid_input("an extent is divided by ", b.to_text(), ", which may be zero");
    };
    if (b.bounds().max <= 0 || b.bounds().min < 0) throw refusal();
    if (const auto divisor = b.number()) return divide_by_number(a, *divisor);

    // (6 * batch * seq) / (4 * batch) is (6 * seq) / 4, which has a value for an empty batch too.
    int64_t common = 0;
    for (const auto& [monomial, coefficient] : b.terms()) common = std::gcd(common, coefficient);
    if (const auto cancelled = a.divide_exactly(*b.divide_exactly(common)))
      return divide_by_number(*cancelled, common);
    if (b.bounds().min == 0) throw refusal();
    return quotient_atom(a, b);
  }

  Polynomial divide_by_number(const Polynomial& a, int64_t divisor) {
    Polynomial whole;
    Polynomial rest;
    int64_t common = divisor;
    for (const auto& [monomial, coefficient] : a.terms()) {
      const int64_t quotient = floor_div(coefficient, divisor);
      const int64_t remainder = coefficient - checked_mul(quotient, divisor);
      whole = std::move(whole) + Polynomial(monomial, quotient);
      rest = std::move(rest) + Polynomial(monomial, remainder);
      if (!monomial.empty()) common = std::gcd(common, remainder);
    }
    if (rest.number()) return whole;

    // (2 * h + 1) / 4 is h / 2.
    Polynomial reduced;
    for (const auto& [monomial, coefficient] : rest.terms())
      reduced = std::move(reduced) + Polynomial(monomial, coefficient / common);
    divisor /= common;

    // (h / 2 + 1) / 2 is (h + 2) / 4, which keeps the extents of a chain of strided layers short.
    for (const auto& [monomial, coefficient] : reduced.terms()) {
      const Polynomial term(monomial, coefficient);
      const Atom* inner = term.atom();
      if (!inner || inner->kind != GRAFT_EXTENT_FLOOR_DIV || !inner->right.number()) continue;
      return whole + divide_by_number(inner->left + ((reduced - term) * inner->right),
                                      checked_mul(divisor, *inner->right.number()));
    }
    return whole + quotient_atom(reduced, divisor);
  }

  Polynomial quotient_atom(const Polynomial& a, const Polynomial& b) {
    const Bounds top = a.bounds();
    const Bounds bottom = b.bounds();
    const auto [min, max] =
        std::minmax({floor_div(top.min, bottom.min), floor_div(top.min, bottom.max),
                     floor_div(top.max, bottom.min), floor_div(top.max, bottom.max)});
    if (min == max) return min;
    return intern({.kind = GRAFT_EXTENT_FLOOR_DIV,
                   .text = concat(operand_text(a), " / ", operand_text(b)),
                   .bounds = {min, max},
                   .left = a,
                   .right = b});
  }

  mutable std::mutex mutex_;
  std::map<std::string, Atom> atoms_;
  std::deque<Polynomial> expressions_;  // Handle -1 is the first.
  std::map<std::string, graft_extent> handles_;
  size_t fresh_count_ = 0;
};

ExtentTable::ExtentTable() : algebra_(std::make_unique<Algebra>()) {}
ExtentTable::~ExtentTable() = default;

graft_extent ExtentTable::symbol(std::string_view name, Bounds bounds) {
  if (bounds.min < 0 || bounds.min > bounds.max)
    throw invalid_input(bounds.min, "..", bounds.max, " is no range for dimension '", name, "'");
  if (bounds.max > kMaxExtent)
    throw unsupported("the range of dimension '", name, "' is past the limit of ", kMaxExtent);
  return algebra_->handle(algebra_->intern(
      {.text = word_or_quoted(name), .bounds = bounds, .symbol = std::string(name)}));
}

graft_extent ExtentTable::fresh_symbol(std::string_view stem, Bounds bounds) {
  return symbol(algebra_->unused_name(stem), {bounds.min, std::min(bounds.max, kMaxExtent)});
}

graft_extent ExtentTable::combine(graft_extent_kind kind, graft_extent left, graft_extent right) {
  if (left >= 0 && right >= 0) {
    if (kind == GRAFT_EXTENT_ADD) return checked_add(left, right);
    if (kind == GRAFT_EXTENT_MUL) return checked_mul(left, right);
    if (kind == GRAFT_EXTENT_FLOOR_DIV && right > 0) return left / right;
  }
  return algebra_->handle(
      algebra_->combine(kind, algebra_->expression(left), algebra_->expression(right)));
}

graft_extent ExtentTable::affine(graft_extent extent, int64_t factor, int64_t offset) {
  if (extent >= 0) return not_negative(checked_add(checked_mul(extent, factor), offset));
  return algebra_->handle((algebra_->expression(extent) * factor) + offset);
}

graft_extent ExtentTable::substitute(graft_extent extent, const SymbolValues& values) {
  if (extent >= 0) return extent;
  return algebra_->handle(algebra_->substitute(algebra_->expression(extent), values));
}

graft_extent_info ExtentTable::describe(graft_extent extent) {
  const Polynomial whole = algebra_->expression(extent);
  const Bounds range = whole.bounds();
  graft_extent_info info{.size = sizeof info, .min = range.min, .max = range.max};
  const auto split = [&](graft_extent_kind kind, const Polynomial& left, const Polynomial& right) {
    info.kind = kind;
    info.left = algebra_->handle(left);
    info.right = algebra_->handle(right);
    return info;
  };
  if (extent >= 0) return info;
  if (const Atom* atom = whole.atom()) {
    info.symbol = borrow(atom->symbol);
    return split(atom->kind, atom->left, atom->right);
  }
  // A number is the last term, so what is left without that term is never a negative number.
  const auto& [monomial, coefficient] = *whole.terms().rbegin();
  const Polynomial last(monomial, coefficient);
  if (coefficient < 0) return split(GRAFT_EXTENT_SUB, whole - last, last * -1);
  if (whole.terms().size() > 1) return split(GRAFT_EXTENT_ADD, whole - last, last);
  const Polynomial factor({monomial.back()}, 1);
  return split(GRAFT_EXTENT_MUL, *whole.divide_exactly(factor), factor);
}

Bounds ExtentTable::bounds(graft_extent extent) const {
  return extent >= 0 ? Bounds{extent, extent} : algebra_->expression(extent).bounds();
}

graft_extent ExtentTable::product(const Extents& extents) {
  graft_extent count = 1;
  for (const graft_extent extent : extents) count = combine(GRAFT_EXTENT_MUL, count, extent);
  return count;
}

std::string_view ExtentTable::name_of(graft_extent extent) const {
  const Atom* atom = extent < 0 ? algebra_->expression(extent).atom() : nullptr;
  return atom ? std::string_view(atom->symbol) : std::string_view();
}

std::vector<graft_extent> ExtentTable::symbols_in(graft_extent extent) const {
  if (extent >= 0) return {};
  std::vector<const Atom*> symbols;
  collect_symbols(algebra_->expression(extent), symbols);
  std::vector<graft_extent> handles;
  handles.reserve(symbols.size());
  for (const Atom* symbol : symbols) handles.push_back(algebra_->handle({{symbol}, 1}));
  return handles;
}

bool ExtentTable::always_exceeds(graft_extent a, graft_extent b) const {
  if (a >= 0 && b >= 0) return a > b;
  return (algebra_->expression(a) - algebra_->expression(b)).bounds().min > 0;
}

bool ExtentTable::never_exceeds(graft_extent a, graft_extent b) const {
  if (a >= 0 && b >= 0) return a <= b;
  return (algebra_->expression(a) - algebra_->expression(b)).bounds().max <= 0;
}

std::string ExtentTable::to_text(graft_extent extent) const {
  return extent >= 0 ? concat(extent) : algebra_->expression(extent).to_text();
}

std::string ExtentTable::to_text(const Extents& extents) const {
  std::vector<std::string> parts;
  parts.reserve(extents.size());
  for (const graft_extent extent : extents) parts.push_back(to_text(extent));
  return concat(parts);
}

std::string ExtentTable::to_text(const Type& type) const {
  return concat(type.dtype, to_text(type.shape));
}

}  // namespace graft::host
