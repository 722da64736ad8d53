// A product on a processor: each item takes one block of rows through one panel of columns.
#include "kernelgen/schedules/common/product.hpp"

#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

// Whether the batch lies within a row of the output, as the groups of a convolution do.
bool has_inner_batch(const Product& product) {
  const Walk batch = simplified(product.epilogue.output().walk(product.batch_axes()));
  const Walk rows = simplified(product.epilogue.output().walk(product.row_axes()));
  return !batch.empty() && !rows.empty() &&
         batch.front().stride.typical() < rows.back().stride.typical();
}

Pointer widened(KernelWriter& k, const Product& product, const Pointer& panel,
                const Expr& is_used) {
  const int64_t lanes = product.tile.lanes;
  const int64_t pitch = product.tile.pitch();
  Size count = pitch;
  for (const DepthStep& step : product.depth()) count += (step.extent - 1) * step.right;
  const Pointer wide = k.scratch(product.multiplier.sum, count);
  k.when(is_used, [&] {
    k.loop(count / pitch, [&](const Expr& step) {
      for (int64_t at = 0; at < pitch; at += lanes)
        (wide + step * pitch + at)
            .store(cast((panel + step * pitch + at).load(lanes), wide.dtype()));
    });
  });
  return wide;
}

}  // namespace

void emit_for_cpu(const Product& product, Program& program) {
  const Tiling rows(product.rows(), product.tile.rows, Tiling::Edge::tails, product.blocks);
  const Tiling columns = product.columns();
  const Size batches = product.batch();
  const Size& blocks = rows.blocks();
  const Size panels = columns.tiles();
  const int64_t repeated =
      columns.extent().is_fixed() ? product.tile.repeated_columns(columns.extent().number()) : 0;
  // Fetching a vector of weights takes as long as multiplying it with some rows.
  constexpr int64_t kRowsOfFetch = 4;
  const Size item_cost = larger(ceil_div(product.rows(), blocks), kRowsOfFetch) *
                         product.tile.vectors() * (product.steps() + product.epilogue.cost());

  KernelWriter k(program);
  k.parallel(batches * blocks * panels, item_cost, [&](const Expr& item) {
    const auto panel_of = [run = product.reversed_panels](const Expr& turn) {
      return run == 1 ? turn : turn + (run - 1) - turn % run * 2;
    };
    // Each thread has a run of the items.
    const Expr turn = product.splits_columns ? item / blocks % panels : item % panels;
    const Expr rest =
        product.splits_columns ? item / blocks / panels * blocks + item % blocks : item / panels;
    const Expr panel = panel_of(turn);
    const Expr batch = has_inner_batch(product) ? rest % batches : rest / blocks;
    const Expr block = has_inner_batch(product) ? rest / batches : rest % blocks;
    const Pointer next_panel = panel_at(k, product, batch, panel_of((turn + 1) % panels));
    std::optional<Pointer> wide;
    if (product.widens_panels) {
      wide = widened(k, product, panel_at(k, product, batch, panel),
                     rows.first_tile(block) < rows.first_tile(block + 1));
    }
    const auto multiply = [&](int64_t skipped) {
      Span own = columns[panel];
      own.first = own.first + skipped;
      own.count -= skipped;
      if (repeated > 0) own.most_shared = skipped == 0 ? 0 : own.most_shared - skipped;
      rows.each_tile(k, block, [&](const Span& span) {
        const Pointer weights =
            wide && span.count == rows.tile() ? *wide : panel_at(k, product, batch, panel);
        ProductTile tile(k, product, batch, span, own);
        tile.prefetch_results();
        tile.multiply(
            product.streams_weights ? Lookahead::of(next_panel, rows, block, span) : std::nullopt,
            weights + skipped * product.multiplier.right.depth_group);
        tile.store();
      });
    };
    if (repeated == 0) return multiply(0);
    k.when(panel < panels - 1, [&] { multiply(0); });
    k.when(panel >= panels - 1, [&] { multiply(repeated); });
  });
  k.launch(product.title(), product.flops(), product.left.dtype);
}

}  // namespace graft::kernelgen
