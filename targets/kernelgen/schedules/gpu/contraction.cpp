// A contraction on a GPU: one tile for each task, which a group of workers may share.
#include "kernelgen/schedules/contraction.hpp"

namespace graft::kernelgen {

void ContractionSchedule::emit_for_gpu() const {
  const TileShape tile = knobs_.tile;
  const Size tiles = ceil_div(rows_, tile.rows);
  KernelWriter k(program_);
  if (const auto& own = knobs_.staging)
    k.set_workers(tile.rows / own->rows * (tile.vectors() / own->vectors));
  k.parallel(batch_ * tiles * panels_, 1, [&](const Expr& item) {
    const TileAt at{item / (panels_ * tiles), item % panels_, item / panels_ % tiles};
    if (knobs_.staging) {
      compute_staged_tile(k, at);
    } else {
      compute_tile(k, at, nullptr, {});
    }
  });
  k.launch(concat(name(), knobs_.staging ? " staged" : ""), flops());
}

void ContractionSchedule::compute_staged_tile(KernelWriter& k, const TileAt& at) const {
  const Staging staging = *knobs_.staging;
  const int64_t rows = knobs_.tile.rows;
  const int64_t lanes = knobs_.tile.lanes;
  const int64_t vectors = knobs_.tile.vectors();
  const TileShape own{staging.rows, staging.vectors * lanes, lanes};
  const int64_t strips = vectors / staging.vectors;
  // One spare vector keeps neighbouring workers out of each other's banks.
  const int64_t left_pitch = staging.depth + lanes;
  const int64_t strip_pitch = staging.depth * own.columns + lanes;
  const Pointer lefts = k.shared(size_.dtype, rows * left_pitch);      // [row, depth]
  const Pointer rights = k.shared(size_.dtype, strips * strip_pitch);  // [strip, depth, column]

  const Expr first_row = at.number * rows;
  const Expr own_row = k.worker() / strips * own.rows;
  const Expr own_strip = k.worker() % strips;
  const Expr own_column = first_column(at.panel) + own_strip * own.columns;
  const Pointer left = Place{{{batch_axes_, at.batch}}}.in(k, work_.left);
  const Pointer panel = panel_at(k, at.batch, at.panel);
  const Walk depth = simplified(depth_);
  const int64_t run =
      !depth.empty() && depth.back().stride == 1 && depth.back().extent % lanes == 0 ? lanes : 1;
  // Past the end of the depth both operands are zero.
  const auto is_real = [&](const Expr& step) {
    return length(depth) % staging.depth == 0 ? Expr(1) : step < length(depth);
  };

  Tile tile(k, size_.dtype, own, bias_from(k, at.batch, own_column));
  k.loop(ceil_div(length(depth), staging.depth), [&](const Expr& slice) {
    const Expr first_step = slice * staging.depth;
    k.shared_loop(rows * staging.depth / run, [&](const Expr& i) {
      const Expr row = i / (staging.depth / run);
      const Expr step = i % (staging.depth / run) * run;
      const Pointer from =
          left + offset_at(work_.left.walk(row_axes_), at_most(first_row + row, rows_ - 1)) +
          offset_at(depth, first_step + step);
      (lefts + row * left_pitch + step).store(from.load_if(is_real(first_step + step), run));
    });
    k.shared_loop(staging.depth * vectors, [&](const Expr& i) {
      const Expr step = i / vectors;
      const Expr vector = i % vectors;
      const Pointer from = panel + (first_step + step) * pitch_ + vector * lanes;
      (rights + vector / staging.vectors * strip_pitch + step * own.columns +
       vector % staging.vectors * lanes)
          .store(from.load_if(is_real(first_step + step), lanes));
    });
    k.barrier();
    tile.multiply(rows_from(lefts + own_row * left_pitch, own.rows, left_pitch),
                  {{staging.depth, 1}}, rights + own_strip * strip_pitch);
    k.barrier();
  });

  tile.for_each([&](int64_t i, int64_t column, const Expr& sums) {
    const Expr row = first_row + own_row + i;
    const Place place{
        {{batch_axes_, at.batch}, {row_axes_, row}, {{column_axis_}, own_column + column}},
        column_axis_,
        lanes};
    k.when(rows_ % rows == 0 ? Expr(1) : row < rows_,
           [&] { work_.epilogue.store(k, place, sums); });
  });
}

}  // namespace graft::kernelgen
