// A product on a GPU: one tile for each task, which a group of workers may share.
#include "kernelgen/plan/gpu_knobs.hpp"
#include "kernelgen/schedules/gpu/operands.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

// Takes an operand's slice from memory to shared memory. In between it waits in the workers'
// registers, so that the next slice is on its way while this one is multiplied.
class SliceInFlight {
 public:
  SliceInFlight(KernelWriter& k, Type piece, int64_t pieces) : k_(k), pieces_(pieces) {
    for (int64_t i = 0; i < pieces; i += k.workers()) held_.push_back(k.variable(piece, 0));
  }

  void fetch(const std::function<Expr(const Expr& piece)>& load) const {
    for_own([&](const Expr& piece, const Variable& held) { held.set(load(piece)); });
  }
  void deliver(const std::function<Pointer(const Expr& piece)>& place) const {
    for_own([&](const Expr& piece, const Variable& held) { place(piece).store(held.get()); });
  }

 private:
  void for_own(const std::function<void(const Expr&, const Variable&)>& use) const {
    for (int64_t round = 0; round < std::ssize(held_); ++round) {
      const Expr piece = k_.worker() + round * k_.workers();
      k_.when((round + 1) * k_.workers() <= pieces_ ? Expr(1) : piece < pieces_,
              [&] { use(piece, held_[round]); });
    }
  }

  KernelWriter& k_;
  int64_t pieces_;
  std::vector<Variable> held_;
};

void compute_staged_tile(KernelWriter& k, const Product& product, const Expr& batch,
                         const Expr& first_row, const Span& columns) {
  const Staging staging = *product.staging;
  const DType dtype = product.multiplier.sum;
  const int64_t rows = product.tile.rows;
  const int64_t lanes = product.tile.lanes;
  const int64_t pitch = product.tile.pitch();
  const int64_t vectors = product.tile.vectors();
  const TileShape own{staging.rows, staging.vectors * lanes, lanes};
  const int64_t strips = vectors / staging.vectors;
  const int64_t workers_down = rows / own.rows;
  const int64_t slice_depth = staging.depth * staging.splits;
  // One spare vector keeps neighbouring workers out of each other's banks.
  const int64_t left_pitch = slice_depth + lanes;
  const int64_t strip_pitch = slice_depth * own.columns + lanes;
  const Pointer lefts = k.shared(dtype, staged_elements(product.tile, staging));  // [row, depth]
  const Pointer rights = lefts + rows * left_pitch;  // [strip, depth, column]

  const LeftCursor left(k, product, batch);
  const Pointer panel = panel_at(k, product, batch, columns.number);
  const Size steps = product.steps();
  const int64_t group = product.multiplier.left.depth_group;
  const int64_t run = DepthRun(product).at_once;
  const int64_t runs = slice_depth / run;
  // Past the end of the depth both operands are zero.
  const auto is_real = [&](const Expr& step) {
    return steps % slice_depth == 0 && steps.lowest() > 0 ? Expr(1) : step < steps;
  };
  const auto as_staged = [&](const Expr& loaded) {
    return group == 1 ? cast(loaded, dtype) : bitcast(loaded, {dtype, loaded.lanes() / group});
  };
  const SliceInFlight left_slice(k, {dtype, run}, rows * runs);
  const SliceInFlight right_slice(k, {dtype, lanes}, slice_depth * vectors);
  const auto fetch = [&](const Expr& slice) {
    left_slice.fetch([&](const Expr& i) {
      const Expr row = at_most(first_row + i / runs, product.rows() - 1);
      const Expr step = slice * slice_depth + i % runs * run;
      return as_staged(left.moved(product.row_axes(), row)
                           .moved(product.depth_axes(), step)
                           .load(run, is_real(step)));
    });
    right_slice.fetch([&](const Expr& i) {
      const Expr step = slice * slice_depth + i / vectors;
      return as_staged((panel + (slice * slice_depth * pitch + i * lanes) * group)
                           .load_if(is_real(step), lanes * group));
    });
  };

  // A worker's rows lie `workers_down` apart, so that its neighbours read neighbouring rows.
  const Expr own_strip = k.worker() % strips;
  const Expr own_row = k.worker() / strips % workers_down;
  const Expr own_split = staging.splits == 1 ? Expr(0) : k.worker() / (strips * workers_down);
  const Expr own_step = own_split * staging.depth;
  const Size slices = ceil_div(steps, slice_depth);
  Tile tile(k, staged_multiplier(product.multiplier), own);
  fetch(0);
  k.loop(slices, [&](const Expr& slice) {
    left_slice.deliver(
        [&](const Expr& i) { return lefts + i / runs * left_pitch + i % runs * run; });
    right_slice.deliver([&](const Expr& i) {
      const Expr vector = i % vectors;
      return rights + vector / staging.vectors * strip_pitch + i / vectors * own.columns +
             vector % staging.vectors * lanes;
    });
    k.barrier();
    k.when(slice + 1 < slices, [&] { fetch(slice + 1); });
    tile.multiply(
        rows_from(lefts + own_row * left_pitch + own_step, own.rows, workers_down * left_pitch),
        {rights + own_strip * strip_pitch + own_step * own.columns},
        {{staging.depth, 1, own.columns}});
    k.barrier();
  });

  const auto finish = [&](const Expr& tile_row, const Expr& tile_column, const Expr& sums) {
    const Expr row = first_row + tile_row;
    const Expr column = columns.first + tile_column;
    k.when(product.rows() % rows == 0 ? Expr(1) : row < product.rows(), [&] {
      Place place = result_at(product, batch, row, column, lanes);
      place.foreign_lanes = k.foreign_cells(columns, tile_column);
      product.epilogue.store(
          k, place, product.bias ? sums + load_bias(k, product, batch, column, lanes) : sums);
    });
  };
  const Pointer parts = lefts;  // [split, row, column]
  tile.for_each([&](int64_t i, int64_t own_column, const Expr& sums) {
    const Expr row = own_row + i * workers_down;
    const Expr column = own_strip * own.columns + own_column;
    if (staging.splits == 1) return finish(row, column, sums);
    (parts + (own_split * rows + row) * pitch + column).store(sums);
  });
  if (staging.splits == 1) return;
  k.barrier();
  k.shared_loop(rows * vectors, [&](const Expr& i) {
    Expr sums = (parts + i * lanes).load(lanes);
    for (int64_t split = 1; split < staging.splits; ++split)
      sums = sums + (parts + i * lanes + split * rows * pitch).load(lanes);
    finish(i / vectors, i % vectors * lanes, sums);
  });
}

}  // namespace

void emit_for_gpu(const Product& product, Program& program) {
  const Tiling rows(product.rows(), product.tile.rows,
                    product.staging ? Tiling::Edge::overhang : Tiling::Edge::overlap);
  const Tiling columns = product.columns();
  const Size panels = columns.tiles();

  KernelWriter k(program);
  k.set_workers(product.staging ? staged_workers(product.tile, *product.staging) : product.splits);
  k.parallel(product.batch() * rows.tiles() * panels, 1, [&](const Expr& item) {
    const Expr batch = item / (panels * rows.tiles());
    const Span span = rows[item / panels % rows.tiles()];
    const Span panel = columns[item % panels];
    if (product.staging) return compute_staged_tile(k, product, batch, span.first, panel);
    ProductTile tile(k, product, batch, span, panel);
    multiply_in_registers(k, product, batch, span, panel, tile.sums());
    k.shared_loop(1, [&](const Expr&) { tile.store(); });
  });
  k.launch(product.title(), product.flops());
}

}  // namespace graft::kernelgen
