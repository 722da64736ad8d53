#include "kernelgen/schedules/common/tile.hpp"

#include "kernelgen/schedules/common/reduction.hpp"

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

std::optional<Lookahead> Lookahead::of(const Pointer& next_panel, const Tiling& rows,
                                       const Expr& block, const Span& tile) {
  // Where a block may have any number of tiles.
  constexpr int64_t kOpenSharers = 4;
  if (tile.count < rows.tile()) return std::nullopt;
  const Expr sharer = tile.number - rows.first_tile(block);
  if (rows.block_tiles().is_fixed())
    return Lookahead{next_panel, sharer, rows.block_tiles().number()};
  return Lookahead{next_panel, at_most(sharer, kOpenSharers - 1), kOpenSharers};
}

Tile::Tile(KernelWriter& k, const Multiplier& multiplier, TileShape shape, const Initial& initial)
    : k_(k),
      multiplier_(multiplier),
      shape_(shape),
      sums_(round_up(shape.rows, multiplier.rearrange ? 2 : 1)) {
  for (int64_t first = 0; first < shape.columns; first += shape.lanes) {
    const Expr start = initial ? widen(initial(first, std::min(shape.lanes, shape.columns - first)),
                                       shape.lanes, 0)
                               : Expr(0);
    for (std::vector<Variable>& row : sums_)
      row.push_back(k.variable({multiplier.sum, shape.lanes}, start));
  }
}

void Tile::steps(const std::vector<Pointer>& rows, const Expr& first, const Panel& panel,
                 const DepthStep& run, int64_t count) {
  const int64_t group = multiplier_.left.depth_group;
  const int64_t vector = shape_.lanes * multiplier_.right.depth_group;
  const int64_t most = multiplier_.flips_left ? multiplier_.unroll : k_.machine().family().left_run;
  const int64_t at_once = run.left == group && count % most == 0 ? most : 1;
  std::vector<Expr> loaded(rows.size());
  const auto left = [&](int64_t i, int64_t row) {
    row = std::min(row, std::ssize(rows) - 1);  // A lone row is paired with itself.
    if (i % at_once == 0) {
      loaded[row] = (rows[row] + (first + i * run.left)).load(at_once * group);
      if (multiplier_.flips_left) loaded[row] = bitcast(loaded[row] ^ 128, DType::i8);
    }
    return take_lanes(loaded[row], i % at_once * group, group);
  };
  add_steps(count, left, [&](int64_t i, int64_t number) {
    return (panel.first + i * run.right + number * panel.vector_stride.value_or(vector))
        .load(vector);
  });
}

void Tile::add_steps(int64_t count, const Operand& left, const Operand& right) {
  Sums own = sums_;
  const auto each_own = [&](const std::function<void(Variable&, const Variable&)>& use) {
    for (size_t row = 0; multiplier_.has_short_sums && row < own.size(); ++row) {
      for (size_t i = 0; i < own[row].size(); ++i) use(own[row][i], sums_[row][i]);
    }
  };
  each_own([&](Variable& part, const Variable&) {
    part = k_.variable({multiplier_.sum, shape_.lanes}, 0);
  });
  for (int64_t i = 0; i < count; ++i) {
    multiplier_.step(
        own, [&](int64_t row) { return left(i, row); },
        [&](int64_t vector) { return right(i, vector); });
  }
  each_own([](Variable& part, const Variable& total) { total.set(total.get() + part.get()); });
}

void Tile::gather_sums() const { add_among_workers(k_, sums_); }

void Tile::multiply(const std::vector<Pointer>& rows, const Panel& panel, const Depth& depth,
                    const std::optional<Lookahead>& lookahead) {
  Size step_count = 1;
  for (const DepthStep& step : depth) step_count *= step.extent;
  if (step_count == 0) return;
  const DepthStep run = depth.empty() ? DepthStep{1, 0, 0} : depth.back();
  const int64_t unroll = multiplier_.unroll > 0 && run.extent % multiplier_.unroll == 0
                             ? multiplier_.unroll
                             : unroll_factor(run.extent, shape_.rows * shape_.vectors());
  const auto prefetch = [&](const Expr& pass) {
    const int64_t share =
        ceil_div(unroll * shape_.pitch() * multiplier_.right.depth_group, lookahead->sharers);
    const Pointer ahead =
        lookahead->next_panel + (lookahead->sharer * (step_count / unroll) + pass) * share;
    for (int64_t at = 0; at < share; at += kCacheLine / byte_width(ahead.dtype()))
      (ahead + at).prefetch();
  };

  // One loop for each level of the depth, around the loop along the innermost run.
  const std::function<void(size_t, const Expr&, const Expr&, const Expr&)> nest =
      [&](size_t level, const Expr& left, const Expr& right, const Expr& done) {
        if (level + 1 < depth.size()) {
          const DepthStep& step = depth[level];
          return k_.loop(step.extent, [&](const Expr& i) {
            nest(level + 1, left + i * step.left, right + i * step.right, done * step.extent + i);
          });
        }
        k_.loop(run.extent / unroll, [&](const Expr& i) {
          if (lookahead) prefetch(done * (run.extent / unroll) + i);
          steps(rows, left + i * (unroll * run.left),
                {panel.first + (right + i * (unroll * run.right)), panel.vector_stride}, run,
                unroll);
        });
      };
  if (multiplier_.rearrange) multiplier_.rearrange(sums_);
  nest(0, 0, 0, 0);
  if (multiplier_.rearrange) multiplier_.rearrange(sums_);
}

void Tile::for_each(const std::function<void(int64_t, int64_t, const Expr&)>& use) const {
  for (int64_t row = 0; row < shape_.rows; ++row) {
    for (int64_t first = 0; first < shape_.columns; first += shape_.lanes) {
      use(row, first,
          take_lanes(sums_[row][first / shape_.lanes].get(), 0,
                     std::min(shape_.lanes, shape_.columns - first)));
    }
  }
}

void add_among_workers(KernelWriter& k, const Sums& sums) {
  if (k.workers() == 1) return;
  std::vector<Expr> values;
  for (const Variable& sum : sums | std::views::join) values.push_back(sum.get());
  values = Reduction::of("sum", values[0].dtype()).among_workers(k, values);
  auto total = values.begin();
  for (const Variable& sum : sums | std::views::join) sum.set(*total++);
}

void store_transposed(KernelWriter& k, const std::vector<Pointer>& rows, int64_t depth,
                      const Pointer& to) {
  const auto lanes = std::ssize(rows);
  k.vector_loop(depth, lanes, [&](const Expr& first, int64_t count) {
    std::vector<Expr> square;
    square.reserve(lanes);
    for (const Pointer& row : rows)
      square.push_back(widen(promote((row + first).load(count)), lanes, 0));
    square = transpose_square(square);
    for (int64_t i = 0; i < count; ++i) (to + (first + i) * lanes).store(square[i]);
  });
}

std::vector<Pointer> rows_from(const Pointer& first, int64_t count, const Size& pitch) {
  std::vector<Pointer> rows;
  rows.reserve(count);
  for (int64_t row = 0; row < count; ++row) rows.push_back(first + Expr(pitch) * row);
  return rows;
}

}  // namespace graft::kernelgen
