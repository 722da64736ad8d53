// Winograd's minimal filtering along one axis: m outputs of r taps from m + r - 1 products.
#pragma once

#include <vector>

#include "kernelgen/ir/expr.hpp"

namespace graft::kernelgen {

struct WinogradForm {
  int64_t outputs;
  int64_t taps;
  int64_t stride;
  int64_t most_points;  // Of one segment. The error grows by half with each.
};

// A filter is cut into segments, whose results add up: one for each phase of a stride, and more if
// it is long. A segment's points are 0 if their number is even, pairs of opposite numbers, and
// infinity, in that order. A lone tap is not transformed.
class WinogradTransform {
 public:
  explicit WinogradTransform(const WinogradForm& form);

  int64_t outputs() const { return form_.outputs; }
  int64_t taps() const { return form_.taps; }
  int64_t cells() const { return ((outputs() - 1) * form_.stride) + taps(); }  // Of the input.
  int64_t points() const { return std::ssize(scales_); }

  std::vector<Expr> of_input(const std::vector<Expr>& cells) const;
  std::vector<Expr> of_filter(const std::vector<Expr>& taps) const;
  std::vector<Expr> to_output(const std::vector<Expr>& products) const;

  // What each tap adds to `of_filter` at a point.
  const std::vector<double>& filter_row(int64_t point) const { return filter_rows_[point]; }
  // Either the input's value at a point or the filter's has to be multiplied by this.
  double scale(int64_t point) const { return scales_[point]; }
  // Every product reaches one of these outputs.
  bool is_witness(int64_t output) const;

 private:
  struct Segment {
    int64_t first_tap;
    int64_t taps;
    bool has_zero;
    std::vector<double> pairs;
  };

  void add_segment(int64_t first_tap, int64_t taps);

  WinogradForm form_;
  std::vector<Segment> segments_;
  std::vector<std::vector<double>> filter_rows_;
  std::vector<double> scales_;
};

}  // namespace graft::kernelgen
