#include "kernelgen/plan/winograd_transform.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace graft::kernelgen {
namespace {

using Cells = std::vector<Expr>;
using Coefficients = std::vector<double>;  // Of a polynomial, from the constant up.

// Those that amplify rounding errors least, by a search. Nearly reciprocal ones keep the
// transforms' entries close to 1.
std::vector<double> pairs_for(int64_t points) {
  switch (points) {
    case 3: return {0.6875};
    case 4: return {1};
    case 5: return {0.4375, 1.25};
    case 6: return {0.6875, 1.4375};
    case 7: return {0.25, 0.875, 1.75};
    case 8: return {0.5, 1, 2};
    default: throw internal_error("Winograd's algorithm has no ", points, " points");
  }
}

// The polynomial whose roots are 0 if so wished, and all the pairs but one.
Coefficients with_roots(bool has_zero, const std::vector<double>& pairs, double left_out = 0) {
  Coefficients product = has_zero ? Coefficients{0, 1} : Coefficients{1};
  for (const double root : pairs) {
    if (root == left_out) continue;
    Coefficients next(product.size() + 2);
    for (size_t i = 0; i < product.size(); ++i) {
      next[i] -= root * root * product[i];
      next[i + 2] += product[i];
    }
    product = next;
  }
  return product;
}

double value_at(const Coefficients& polynomial, double x) {
  double value = 0;
  for (size_t i = polynomial.size(); i-- > 0;) value = (value * x) + polynomial[i];
  return value;
}

// A sum of multiples that spends no instruction on a factor of 0, and none on a first one of 1.
class Combination {
 public:
  void add(const Expr& term, double factor) {
    if (factor != 0)
      terms_.emplace(factor == 1 ? terms_.begin() + ones_++ : terms_.end(), term, factor);
  }

  Expr sum() {
    std::optional<Expr> total;
    for (const auto& [term, factor] : terms_)
      total = total ? plus(*total, term, factor) : factor == 1 ? term : term * factor;
    return total.value();
  }

  static Expr plus(const Expr& sum, const Expr& term, double factor) {
    return factor == 1 ? sum + term : factor == -1 ? sum - term : multiply_add(term, factor, sum);
  }

 private:
  std::vector<std::pair<Expr, double>> terms_;
  int64_t ones_ = 0;  // They come first.
};

}  // namespace

WinogradTransform::WinogradTransform(const WinogradForm& form) : form_(form) {
  const int64_t longest = form.most_points + 1 - form.outputs;
  for (int64_t phase = 0; phase < std::min(form.stride, form.taps); ++phase) {
    const int64_t taps = ceil_div(form.taps - phase, form.stride);
    const int64_t pieces = ceil_div(taps, longest);
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const int64_t first = piece * taps / pieces;
      add_segment(phase + (first * form.stride), ((piece + 1) * taps / pieces) - first);
    }
  }
}

void WinogradTransform::add_segment(int64_t first_tap, int64_t taps) {
  const auto add_point = [&](double scale, const auto& factor_of) {
    std::vector<double>& row = filter_rows_.emplace_back(form_.taps);
    for (int64_t i = 0; i < taps; ++i) row[first_tap + (i * form_.stride)] = factor_of(i);
    scales_.push_back(scale);
  };
  if (taps == 1) {
    segments_.push_back({first_tap, 1});
    for (int64_t i = 0; i < outputs(); ++i) add_point(1, [](int64_t) { return 1; });
    return;
  }
  const int64_t points = outputs() + taps - 1;
  const Segment& segment =
      segments_.emplace_back(Segment{first_tap, taps, points % 2 == 0, pairs_for(points)});
  if (segment.has_zero)
    add_point(1 / with_roots(false, segment.pairs)[0], [](int64_t i) { return i == 0; });
  for (const double pair : segment.pairs) {
    const Coefficients others = with_roots(segment.has_zero, segment.pairs, pair);
    for (const double point : {pair, -pair}) {
      add_point(1 / (2 * point * value_at(others, point)),
                [&](int64_t i) { return std::pow(point, i); });
    }
  }
  add_point(1, [&](int64_t i) { return i == taps - 1; });
}

bool WinogradTransform::is_witness(int64_t output) const {
  return output == 0 || output == outputs() - 1 ||
         std::ranges::count(segments_, 1, &Segment::taps) > 0;
}

Cells WinogradTransform::of_input(const Cells& cells) const {
  Cells values;
  for (const Segment& segment : segments_) {
    const auto cell = [&](int64_t i) { return cells[segment.first_tap + (i * form_.stride)]; };
    const auto apply = [&](const Coefficients& polynomial, int64_t shift) {
      Combination combination;
      for (int64_t i = 0; i < std::ssize(polynomial); ++i)
        combination.add(cell(i + shift), polynomial[i]);
      return combination.sum();
    };
    if (segment.taps == 1) {
      for (int64_t i = 0; i < outputs(); ++i) values.push_back(cell(i));
      continue;
    }
    if (segment.has_zero) values.push_back(apply(with_roots(false, segment.pairs), 0));
    for (const double pair : segment.pairs) {
      const Coefficients others = with_roots(segment.has_zero, segment.pairs, pair);
      const Expr shifted = apply(others, 1);
      const Expr plain = apply(others, 0);
      for (const double point : {pair, -pair})
        values.push_back(Combination::plus(shifted, plain, point));
    }
    values.push_back(apply(with_roots(segment.has_zero, segment.pairs), 0));
  }
  return values;
}

Cells WinogradTransform::of_filter(const Cells& taps) const {
  Cells values;
  for (const Segment& segment : segments_) {
    const auto tap = [&](int64_t i) { return taps[segment.first_tap + (i * form_.stride)]; };
    if (segment.taps == 1) {
      values.insert(values.end(), outputs(), tap(0));
      continue;
    }
    if (segment.has_zero) values.push_back(tap(0));
    for (const double pair : segment.pairs) {
      std::array<Combination, 2> by_parity;
      for (int64_t i = 0; i < segment.taps; ++i)
        by_parity[i % 2].add(tap(i), std::pow(pair, i - (i % 2)));
      const Expr even = by_parity[0].sum();
      const Expr odd = by_parity[1].sum();
      for (const double point : {pair, -pair})
        values.push_back(Combination::plus(even, odd, point));
    }
    values.push_back(tap(segment.taps - 1));
  }
  return values;
}

Cells WinogradTransform::to_output(const Cells& products) const {
  std::vector<Combination> sums(outputs());
  auto product = products.begin();
  for (const Segment& segment : segments_) {
    if (segment.taps == 1) {
      for (Combination& sum : sums) sum.add(*product++, 1);
      continue;
    }
    if (segment.has_zero) sums.front().add(*product++, 1);
    for (const double pair : segment.pairs) {
      const std::array<Expr, 2> by_parity{product[0] + product[1], product[0] - product[1]};
      product += 2;
      for (int64_t i = 0; i < outputs(); ++i) sums[i].add(by_parity[i % 2], std::pow(pair, i));
    }
    sums.back().add(*product++, 1);
  }
  Cells results;
  results.reserve(sums.size());
  for (Combination& sum : sums) results.push_back(sum.sum());
  return results;
}

}  // namespace graft::kernelgen
