#include "expression/broadcasting.hpp"

#include "expression/tensor.hpp"
#include "graft/cxx/formulas.hpp"

namespace graft::onnx {
namespace {

// A formula names each operand twice, so a chain of them would double at each link.
constexpr size_t kLongestFormula = 160;

std::pair<graft_extent, graft_extent> key_of(Extent a, Extent b) {
  return std::minmax({a.handle(), b.handle()});
}

// Tries the smallest values of the one symbol, by when an extent that grows has passed 1 for good.
bool stretches_at_some_value(Extent extent, Extent other, Extent symbol) {
  constexpr int64_t kTried = 4096;
  FormulaWriter writer({symbol});
  const int64_t own = writer.add(extent);
  const int64_t others = writer.add(other);
  const auto [first, last] = symbol.bounds();
  std::vector<int64_t> values;
  for (int64_t value = first; value <= std::min(last, first + kTried); ++value) {
    evaluate_formulas(writer.formulas(), {&value, 1}, values);
    if (value_of(own, values) == 1 && value_of(others, values) != 1) return true;
  }
  return last > first + kTried && value_of(own, values) <= 1;
}

}  // namespace

bool may_stretch(Extent extent, Extent other) {
  if (extent == other || extent.bounds().min > 1 || extent.bounds().max < 1) return false;
  if (extent.is_number()) return true;
  if (const Shape symbols = symbols_in({extent, other}); symbols.size() == 1)
    return stretches_at_some_value(extent, other, symbols[0]);
  return extent / 2 * 2 != extent;
}

Extent simpler(Extent a, Extent b) {
  const auto length = [](Extent extent) { return extent.is_number() ? 0 : concat(extent).size(); };
  return length(b) < length(a) ? b : a;
}

bool Broadcasts::covers(Extent whole, Extent part) const {
  const auto found = operands_.find(whole.handle());
  return whole == part || (found != operands_.end() && (covers(found->second.first, part) ||
                                                        covers(found->second.second, part)));
}

Extent Broadcasts::common(Builder& builder, Extent a, Extent b) {
  if (b == 1 || covers(a, b)) return a;
  if (a == 1 || covers(b, a)) return b;
  // What is at most 1, such as the length of x[-1:], is there to be broadcast.
  if ((a.bounds().max == 1) != (b.bounds().max == 1)) return a.bounds().max == 1 ? b : a;
  const bool stretches_a = may_stretch(a, b);
  const bool stretches_b = may_stretch(b, a);
  if (!stretches_a || !stretches_b) return stretches_a ? b : stretches_b ? a : simpler(a, b);
  if (const auto known = lessons.results.find(key_of(a, b)); known != lessons.results.end())
    return known->second;
  if (lessons.asks_first) throw Ambiguous();

  Extent result = Extent::max(a, b) * Extent::min(Extent::min(a, b), 1);
  if (result == a || result == b) return result;
  if (concat(result).size() > kLongestFormula) result = builder.abbreviate(result);
  operands_.try_emplace(result.handle(), a, b);
  return result;
}

void Broadcasts::note_equal(Extent a, Extent b) {
  for (const auto& [whole, part] : {std::pair(a, b), std::pair(b, a)}) {
    const auto found = operands_.find(whole.handle());
    if (found == operands_.end()) continue;
    if (const auto [left, right] = found->second; part == left || part == right)
      lessons.results.emplace(key_of(left, right), part);
  }
}

void Broadcasts::note_equal_counts(const Shape& from, const Shape& to) {
  for (int64_t axis = 0; axis < std::ssize(from); ++axis) {
    const auto found = operands_.find(from[axis].handle());
    if (found == operands_.end()) continue;
    for (const Extent part : {found->second.first, found->second.second}) {
      if (product(with_extent(from, axis, part)) == product(to)) note_equal(from[axis], part);
    }
  }
}

}  // namespace graft::onnx
