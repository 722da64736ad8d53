#include "kernelgen/schedules/tile.hpp"

#include <bit>

namespace graft::kernelgen {
namespace {

// Multiply-adds in a loop's body: enough to hide its overhead, few enough to compile quickly.
constexpr int64_t kUnrolledWork = 64;
// A window's side is often prime. Up to this length it is unrolled whole rather than not at all.
constexpr int64_t kShortRun = 7;

int64_t power_of_two_above(int64_t n) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(n)));
}

int64_t unroll_factor(int64_t extent, int64_t work_per_step) {
  if (extent <= kShortRun) return extent;
  int64_t factor = std::clamp<int64_t>(kUnrolledWork / work_per_step, 1, 4);
  while (extent % factor != 0) --factor;
  return factor;
}

}  // namespace

int64_t panel_pitch(int64_t columns, int64_t lanes) {
  return columns < lanes ? power_of_two_above(columns) : round_up(columns, lanes);
}

Tile::Tile(KernelWriter& k, DType dtype, TileShape shape,
           const std::function<Expr(int64_t, int64_t)>& initial)
    : k_(k), pitch_(panel_pitch(shape.columns, k.machine().lanes(dtype))), sums_(shape.rows) {
  const int64_t widest = k.machine().lanes(dtype);
  for (int64_t first = 0; first < shape.columns; first += widest) {
    const int64_t lanes = std::min(widest, shape.columns - first);
    const Column column = columns_.emplace_back(Column{first, lanes, power_of_two_above(lanes)});
    const Expr start = initial ? widen(initial(first, lanes), column.padded_lanes, 0) : Expr(0);
    for (std::vector<Variable>& row : sums_)
      row.push_back(k.variable({dtype, column.padded_lanes}, start));
  }
}

void Tile::step(const std::vector<Pointer>& rows, const Expr& offset, const Pointer& panel_row) {
  std::vector<Expr> right;
  right.reserve(columns_.size());
  for (const Column& column : columns_)
    right.push_back((panel_row + column.first).load(column.padded_lanes));
  for (size_t row = 0; row < rows.size(); ++row) {
    const Expr left = splat(promote((rows[row] + offset).load()), right[0].lanes());
    for (size_t column = 0; column < right.size(); ++column) {
      const Variable& sum = sums_[row][column];
      sum.set(multiply_add(take_lanes(left, 0, right[column].lanes()), right[column], sum.get()));
    }
  }
}

void Tile::multiply(const std::vector<Pointer>& rows, const Walk& depth, const Pointer& panel,
                    const Lookahead* lookahead) {
  const int64_t steps = length(depth);
  if (steps == 0) return;
  Walk outer = simplified(depth);
  const Step run = outer.empty() ? Step{1, 0} : outer.back();
  if (!outer.empty()) outer.pop_back();
  const int64_t unroll = unroll_factor(run.extent, std::ssize(rows) * std::ssize(columns_));
  const int64_t line = kCacheLine / byte_width(panel.dtype());

  // One loop for each level of the walk, around the loop along the innermost run.
  const std::function<void(size_t, const Expr&, const Expr&)> nest =
      [&](size_t level, const Expr& offset, const Expr& done) {
        if (level < outer.size()) {
          return k_.loop(outer[level].extent, [&](const Expr& i) {
            nest(level + 1, offset + i * outer[level].stride, done * outer[level].extent + i);
          });
        }
        k_.loop(run.extent / unroll, [&](const Expr& i) {
          const Expr pass = done * (run.extent / unroll) + i;
          if (lookahead) {
            const int64_t share = ceil_div(unroll * pitch_, lookahead->sharers);
            const Pointer ahead =
                lookahead->next_panel + (lookahead->sharer * (steps / unroll) + pass) * share;
            for (int64_t at = 0; at < share; at += line) (ahead + at).prefetch();
          }
          const Expr first = offset + i * (unroll * run.stride);
          const Pointer panel_rows = panel + pass * (unroll * pitch_);
          for (int64_t u = 0; u < unroll; ++u)
            step(rows, first + u * run.stride, panel_rows + u * pitch_);
        });
      };
  nest(0, 0, 0);
}

void Tile::for_each(const std::function<void(int64_t, int64_t, const Expr&)>& use) const {
  for (int64_t row = 0; row < std::ssize(sums_); ++row) {
    for (size_t i = 0; i < columns_.size(); ++i)
      use(row, columns_[i].first, take_lanes(sums_[row][i].get(), 0, columns_[i].lanes));
  }
}

std::vector<Pointer> rows_from(const Pointer& first, int64_t count, int64_t pitch) {
  std::vector<Pointer> rows;
  rows.reserve(count);
  for (int64_t row = 0; row < count; ++row) rows.push_back(first + row * pitch);
  return rows;
}

}  // namespace graft::kernelgen
