// The schedule of matrix products and of direct convolutions, which are products of views.
#pragma once

#include <optional>
#include <string>

#include "kernelgen/fusion/epilogue.hpp"
#include "kernelgen/schedules/cost_model.hpp"

namespace graft::kernelgen {

// output[batch..., rows..., column] = bias + sum over depth of left * right
struct Contraction {
  std::string name;
  int64_t batch_rank = 0;
  Tensor left;                 // [batch..., rows..., depth...]
  Tensor right;                // [batch..., depth..., column]
  std::optional<Tensor> bias;  // [batch..., column]
  // [batch..., depth...]. A factor of `left` that is applied to `right`, where that is the smaller.
  std::optional<Tensor> depth_scale;
  Epilogue epilogue;

  // The same product, with the first axis of rows counted as part of the batch.
  Contraction with_longer_batch() const;
};

class ContractionSchedule {
 public:
  // Takes each vector of results: its row, its column within the panel, and its value.
  using Sink = std::function<void(const Expr&, const Expr&, const Expr&)>;

  // For a kernel that consumes the results itself, and tunes the tile along with its own knobs.
  using TileTuner = std::function<TileShape(const ProductSize&, TileShape modelled)>;

  // Packs the right operand, which may take kernels of its own.
  ContractionSchedule(Program& program, Contraction contraction, const TileTuner& tune_tile = {});

  void emit() const;

  // For a kernel that consumes the results itself: all rows of one panel, after the epilogue.
  void compute_panel(KernelWriter& k, const Expr& batch, const Expr& panel, const Sink& sink) const;

  const Size& panels() const { return panels_; }
  int64_t panel_width() const { return knobs_.tile.columns; }
  Expr first_column(const Expr& panel) const {
    return columns_.is_fixed() ? overlapped_start(panel, panel_width(), columns_)
                               : panel * panel_width();
  }
  Size flops() const { return 2 * batch_ * rows_ * columns_ * length(depth_); }
  std::string name() const;

 private:
  struct TileAt {
    Expr batch, panel, number;
    bool is_lone_row = false;
  };

  ContractionKnobs choose_knobs(const TileTuner& tune_tile) const;
  std::string sized_name() const;
  Axes order_of_depth() const;
  ProductSize size_for_cost_model() const;
  int64_t row_run() const;
  bool has_inner_batch() const;
  Tensor pack() const;
  Tensor scaled(const Tensor& packed) const;
  Pointer panel_at(KernelWriter& k, const Expr& batch, const Expr& panel) const;
  Expr row_of(const Expr& first_row, const Expr& i) const;
  std::vector<Pointer> row_pointers(const Pointer& left, const Expr& first_row, int64_t rows) const;

  Expr load_bias(KernelWriter& k, const Expr& batch, const Expr& column, int64_t lanes) const;
  Tile::Initial bias_from(KernelWriter& k, const Expr& batch, const Expr& first_column) const;

  // These are in gpu/contraction.cpp.
  void emit_for_gpu() const;
  void compute_staged_tile(KernelWriter& k, const TileAt& at) const;

  // Without a sink, the results go to the epilogue's output.
  void compute_tile(KernelWriter& k, const TileAt& at, const Lookahead* lookahead,
                    const Sink& sink) const;

  Program& program_;
  Contraction work_;
  int64_t column_axis_;
  Axes batch_axes_;
  Axes row_axes_;
  Axes depth_order_;
  Walk depth_;
  Size batch_;
  Size rows_;
  Size columns_;
  ProductSize size_;
  ContractionKnobs knobs_;
  int64_t pitch_;
  Size panels_;
  Tensor packed_;
};

}  // namespace graft::kernelgen
