// A block of a matrix product that lives in registers: the inner loop of every product.
#pragma once

#include <functional>
#include <vector>

#include "kernelgen/plan/kernel_plan.hpp"
#include "kernelgen/program/kernel_writer.hpp"

namespace graft::kernelgen {

// Fetches the next panel while this one is in use. Each of `sharers` tiles fetches its own part,
// so that the traffic is spread evenly over the time.
struct Lookahead {
  Pointer next_panel;
  Expr sharer;
  int64_t sharers;

  // For a tile of that block. Nothing for the tails, which would not cover a panel.
  static std::optional<Lookahead> of(const Pointer& next_panel, const Tiling& rows,
                                     const Expr& block, const Span& tile);
};

// The right operand of a tile.
struct Panel {
  Pointer first;
  // Elements from one vector of a step to the next, if they do not follow each other.
  std::optional<int64_t> vector_stride;
};

class Tile {
 public:
  using Initial = std::function<Expr(int64_t first_column, int64_t lanes)>;

  // The sums start at `initial`, or at zero.
  Tile(KernelWriter& k, const Multiplier& multiplier, TileShape shape, const Initial& initial = {});

  // Adds the product of a block of rows and a panel.
  void multiply(const std::vector<Pointer>& rows, const Panel& panel, const Depth& depth,
                const std::optional<Lookahead>& lookahead = {});

  // The same for `count` steps, whose operands these load, in order: of a row, and of a vector.
  using Operand = std::function<Expr(int64_t step, int64_t index)>;
  void add_steps(int64_t count, const Operand& left, const Operand& right);

  // Each of the task's workers has taken some of the steps. All get the totals.
  void gather_sums() const;

  // Hands over each vector of sums, unrolled.
  void for_each(
      const std::function<void(int64_t row, int64_t column, const Expr& sums)>& use) const;

 private:
  void steps(const std::vector<Pointer>& rows, const Expr& first, const Panel& panel,
             const DepthStep& run, int64_t count);

  KernelWriter& k_;
  Multiplier multiplier_;
  TileShape shape_;
  Sums sums_;
};

// The sums of all the task's workers take the place of each one's own.
void add_among_workers(KernelWriter& k, const Sums& sums);

// Stores as many rows as a vector has lanes as f32[depth, row], which is a panel of them as
// columns.
void store_transposed(KernelWriter& k, const std::vector<Pointer>& rows, int64_t depth,
                      const Pointer& to);

// Pointers to `count` rows, `pitch` apart.
std::vector<Pointer> rows_from(const Pointer& first, int64_t count, const Size& pitch);

}  // namespace graft::kernelgen
