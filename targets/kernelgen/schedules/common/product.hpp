// A tile of a product, with its operands and its results in the plan's tensors.
#pragma once

#include "kernelgen/schedules/common/tile.hpp"

namespace graft::kernelgen {

Pointer panel_at(KernelWriter& k, const Product& product, const Expr& batch, const Expr& panel);
Expr load_bias(KernelWriter& k, const Product& product, const Expr& batch, const Expr& column,
               int64_t lanes);
Place result_at(const Product& product, const Expr& batch, const Expr& row, const Expr& column,
                int64_t lanes);

class ProductTile {
 public:
  // Takes each vector of results after the epilogue: its row, its column within the panel, and its
  // value.
  using Sink = std::function<void(const Expr&, const Expr&, const Expr&)>;

  // The sums start at the bias.
  ProductTile(KernelWriter& k, const Product& product, const Expr& batch, const Span& rows,
              const Span& columns);

  // A tile touches a short piece of each row, a pattern that the hardware does not foresee.
  void prefetch_results() const;
  // `panel` is a copy to read in place of the plan's.
  void multiply(const std::optional<Lookahead>& lookahead = {},
                const std::optional<Pointer>& panel = {});
  // Without a sink, the results go to the epilogue's output.
  void store(const Sink& sink = {}) const;

  // For a schedule that takes the steps itself.
  Tile& sums() { return tile_; }

 private:
  // A panel that hangs over reaches past the bias, and each of several workers would add it.
  bool has_late_bias() const { return product_.bias && (columns_.overhung || product_.splits > 1); }
  Tile::Initial initial_sums() const;
  std::vector<Pointer> left_rows() const;
  void each_vector_of_row(const std::function<void(const Expr& column, int64_t lanes)>& body) const;

  KernelWriter& k_;
  const Product& product_;
  Expr batch_;
  Span rows_;
  Span columns_;
  Tile tile_;
};

}  // namespace graft::kernelgen
