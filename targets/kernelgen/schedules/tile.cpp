#include "kernelgen/schedules/tile.hpp"

#include <algorithm>

namespace graft::kernelgen {
namespace {

// Multiply-adds in a loop's body: enough to hide its overhead, few enough to compile quickly.
constexpr int64_t kUnrolledWork = 64;

int64_t unroll_factor(const Size& extent, int64_t work_per_step) {
  if (extent.is_fixed() && extent.number() <= std::max(kShortRun, kUnrolledWork / work_per_step))
    return extent.number();
  int64_t factor = std::clamp<int64_t>(kUnrolledWork / work_per_step, 1, 4);
  while (extent % factor != 0) --factor;
  return factor;
}

}  // namespace

Tile::Tile(KernelWriter& k, DType dtype, TileShape shape, const Initial& initial)
    : k_(k), shape_(shape), sums_(shape.rows) {
  for (int64_t first = 0; first < shape.columns; first += shape.lanes) {
    const Expr start = initial ? widen(initial(first, std::min(shape.lanes, shape.columns - first)),
                                       shape.lanes, 0)
                               : Expr(0);
    for (std::vector<Variable>& row : sums_) row.push_back(k.variable({dtype, shape.lanes}, start));
  }
}

void Tile::step(const std::function<Expr(size_t)>& left_of, const Pointer& panel_row) {
  std::vector<Expr> right(shape_.vectors());
  for (int64_t i = 0; i < shape_.vectors(); ++i)
    right[i] = (panel_row + i * shape_.lanes).load(shape_.lanes);
  for (size_t row = 0; row < sums_.size(); ++row) {
    const Expr left = splat(left_of(row), shape_.lanes);
    for (size_t i = 0; i < right.size(); ++i)
      sums_[row][i].set(multiply_add(left, right[i], sums_[row][i].get()));
  }
}

void Tile::steps(const std::vector<Pointer>& rows, const Expr& first, int64_t count,
                 const Size& stride, const Pointer& panel) {
  // A processor broadcasts from memory for free. A GPU fetches four elements as fast as one.
  const int64_t width = k_.machine().is_gpu() && stride == 1 && count % 4 == 0 ? 4 : 1;
  std::vector<Expr> loaded(rows.size());
  for (int64_t i = 0; i < count; ++i) {
    const auto left_of = [&](size_t row) {
      if (i % width == 0) loaded[row] = promote((rows[row] + (first + i * stride)).load(width));
      return take_lanes(loaded[row], i % width, 1);
    };
    step(left_of, panel + i * shape_.pitch());
  }
}

void Tile::multiply(const std::vector<Pointer>& rows, const Walk& depth, const Pointer& panel,
                    const Lookahead* lookahead) {
  const Size step_count = length(depth);
  if (step_count == 0) return;
  Walk outer = simplified(depth);
  const Step run = outer.empty() ? Step{1, 0} : outer.back();
  if (!outer.empty()) outer.pop_back();
  const int64_t unroll = unroll_factor(run.extent, shape_.rows * shape_.vectors());
  const int64_t pitch = shape_.pitch();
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
            const int64_t share = ceil_div(unroll * pitch, lookahead->sharers);
            const Pointer ahead =
                lookahead->next_panel + (lookahead->sharer * (step_count / unroll) + pass) * share;
            for (int64_t at = 0; at < share; at += line) (ahead + at).prefetch();
          }
          const Expr first = offset + i * (unroll * run.stride);
          const Pointer panel_rows = panel + pass * (unroll * pitch);
          steps(rows, first, unroll, run.stride, panel_rows);
        });
      };
  nest(0, 0, 0);
}

void Tile::for_each(const std::function<void(int64_t, int64_t, const Expr&)>& use) const {
  for (int64_t row = 0; row < std::ssize(sums_); ++row) {
    for (int64_t first = 0; first < shape_.columns; first += shape_.lanes) {
      use(row, first,
          take_lanes(sums_[row][first / shape_.lanes].get(), 0,
                     std::min(shape_.lanes, shape_.columns - first)));
    }
  }
}

std::vector<Pointer> rows_from(const Pointer& first, int64_t count, const Size& pitch) {
  std::vector<Pointer> rows;
  rows.reserve(count);
  for (int64_t row = 0; row < count; ++row) rows.push_back(first + Expr(pitch) * row);
  return rows;
}

}  // namespace graft::kernelgen
