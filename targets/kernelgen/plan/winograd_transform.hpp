// Winograd's minimal filtering F(m, 3) along one axis: m outputs from m + 2 products.
#pragma once

#include <array>
#include <vector>

#include "kernelgen/ir/expr.hpp"

namespace graft::kernelgen {

// The points are 0, pairs of opposite numbers, and infinity, in that order.
class WinogradTransform {
 public:
  explicit WinogradTransform(int64_t outputs);

  int64_t outputs() const { return outputs_; }
  int64_t points() const { return outputs_ + 2; }

  std::vector<Expr> of_input(const std::vector<Expr>& cells) const;
  std::vector<Expr> to_output(const std::vector<Expr>& products) const;

  // What each of the three taps adds to the filter's value at a point.
  const std::array<double, 3>& filter_row(int64_t point) const { return filter_[point]; }

  // An outer tap is its factor times the filter at its point. For the middle one, the filter at the
  // next point is subtracted first.
  int64_t tap_point(int64_t tap) const { return tap == 2 ? points() - 1 : tap; }
  double tap_factor(int64_t tap) const {
    return (tap == 1 ? 0.5 : 1) / filter_[tap_point(tap)][tap];
  }

 private:
  int64_t outputs_;
  std::vector<std::array<double, 3>> filter_;
};

}  // namespace graft::kernelgen
