// A run of a sliding window: vectors go along the channels, and some cells along an output row are
// held in registers.
#pragma once

#include "kernelgen/plan/kernel_plan.hpp"
#include "kernelgen/schedules/common/reduction.hpp"

namespace graft::kernelgen {

// Some channels of one image's input.
struct WindowSource {
  std::function<Pointer(const Expr& z, const Expr& y)> line;  // At the first of those channels.
  Size cell_stride;
  Expr first_channel;
  Size channels;
  std::optional<Span> tile;  // Of all channels, if these are one.

  WindowSource part(const Span& some) const {
    return {[whole = line, some](const Expr& z, const Expr& y) { return whole(z, y) + some.first; },
            cell_stride, first_channel + some.first, some.count, some};
  }
};

struct WindowRun {
  const WindowSource& source;
  Expr image;
  Expr row;
  Span cells;
  Expr channel;
  int64_t lanes;
};

class WindowWriter {
 public:
  WindowWriter(KernelWriter& k, const Sliding& work);

  const Sizes& output() const { return work_.epilogue.output().dims; }
  Size rows() const { return output()[2] * output()[3]; }
  int64_t lanes() const { return k_.machine().lanes(reduction_.dtype); }
  Size flops() const {
    return work_.weights
               ? 2 * product(output()) * element_count(work_.window.taps) * work_.group_width()
               : 0;
  }

  WindowSource input_of(const Expr& image) const;
  // The input cell under a tap.
  Expr source(int64_t axis, const Expr& cell, const Expr& tap) const;

  void compute(const WindowRun& run) const;

 private:
  Expr is_inside_row(const Span& cells, const Expr& first, int64_t distance) const;
  // The cells of a run's window rows, as the sums take them. Zeros unless the condition holds.
  using CellLoader = std::function<Expr(const Expr& offset, const Expr& inside)>;

  static Pointer line_of(const WindowRun& run, const Expr& z, const Expr& y);
  std::vector<Expr> load_weights(const WindowRun& run, const Expr& tap_row, const Expr& first_tap,
                                 int64_t member = 0) const;
  Expr load_padding() const;
  Expr accumulate(const Expr& cells, const Expr& weights, const Expr& sums) const;
  void each_first_tap(const Builder::LoopBody& body) const;
  void add_row(const WindowRun& run, const Expr& tap_row, const Expr& z, const Expr& y,
               const std::vector<Variable>& results) const;
  void add_quad_of_rows(const WindowRun& run, int64_t quad, const Expr& z, const Expr& y,
                        const std::vector<Variable>& results) const;
  void add_padding(const WindowRun& run, const Expr& tap_row, const Expr& padding,
                   const std::vector<Variable>& results) const;
  void add_taps(const WindowRun& run, const CellLoader& load, const std::vector<Expr>& weights,
                const Expr& first_tap, const std::vector<Variable>& results) const;
  void store(const WindowRun& run, const std::vector<Variable>& results,
             const std::optional<Expr>& late_bias) const;
  Expr cells_inside(int64_t axis, const Expr& cell) const;

  KernelWriter& k_;
  const Sliding& work_;
  const Window& window_;
  Reduction reduction_;
};

}  // namespace graft::kernelgen
