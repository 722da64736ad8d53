// A block of a matrix product that lives in registers: the inner loop of every product.
#pragma once

#include <functional>
#include <vector>

#include "kernelgen/program/kernel_writer.hpp"

namespace graft::kernelgen {

struct TileShape {
  int64_t rows;
  int64_t columns;
  int64_t lanes;  // Of each vector. Mixing widths would cost a shuffle for each row and step.

  int64_t vectors() const { return ceil_div(columns, lanes); }
  // Elements from one row of a packed panel to the next.
  int64_t pitch() const { return vectors() * lanes; }
};

// A window's side is often prime. Up to this length a run of the depth is unrolled whole.
inline constexpr int64_t kShortRun = 7;

// Fetches the next panel while this one is in use. Each of `sharers` tiles fetches its own part,
// so that the traffic is spread evenly over the time.
struct Lookahead {
  Pointer next_panel;
  Expr sharer;
  int64_t sharers;
};

class Tile {
 public:
  using Initial = std::function<Expr(int64_t first_column, int64_t lanes)>;

  // The sums start at `initial`, or at zero.
  Tile(KernelWriter& k, DType dtype, TileShape shape, const Initial& initial = {});

  // Adds the product of a block of rows and a panel. `depth` walks along each of `rows`; the panel
  // has one row for each step of it, the shape's pitch apart.
  void multiply(const std::vector<Pointer>& rows, const Walk& depth, const Pointer& panel,
                const Lookahead* lookahead = nullptr);

  // Hands over each vector of sums, unrolled.
  void for_each(
      const std::function<void(int64_t row, int64_t column, const Expr& sums)>& use) const;

 private:
  void step(const std::function<Expr(size_t row)>& left_of, const Pointer& panel_row);
  void steps(const std::vector<Pointer>& rows, const Expr& first, int64_t count, const Size& stride,
             const Pointer& panel);

  KernelWriter& k_;
  TileShape shape_;
  std::vector<std::vector<Variable>> sums_;
};

// Pointers to `count` rows, `pitch` apart.
std::vector<Pointer> rows_from(const Pointer& first, int64_t count, const Size& pitch);

}  // namespace graft::kernelgen
