#include "kernelgen/schedules/contraction.hpp"

#include <algorithm>
#include <cstdlib>

#include "kernelgen/schedules/cost_model.hpp"
#include "kernelgen/schedules/map.hpp"
#include "kernelgen/schedules/tile.hpp"

namespace graft::kernelgen {
namespace {

// An epilogue that costs more runs in a loop: unrolled over a tile, it would spill and compile
// slowly.
constexpr int64_t kMostUnrolledEpilogue = 8;

Axes joined(Axes first, const Axes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class ContractionSchedule {
 public:
  ContractionSchedule(Program& program, const Contraction& work)
      : program_(program),
        work_(work),
        column_axis_(work.epilogue.output().rank() - 1),
        batch_axes_(axis_range(0, work.batch_rank)),
        row_axes_(axis_range(work.batch_rank, column_axis_)),
        depth_order_(order_of_depth()),
        depth_(work.left.walk(shifted(depth_order_, column_axis_))),
        size_{length(work.left.walk(batch_axes_)),
              length(work.left.walk(row_axes_)),
              work.right.dims.back(),
              length(depth_),
              computed_as(work.left.dtype),
              simplified(work.left.walk(row_axes_)).size() <= 1},
        knobs_(choose_contraction(program.machine(), size_)),
        pitch_(panel_pitch(knobs_.tile.columns, program.machine().lanes(size_.dtype))),
        panels_(ceil_div(size_.columns, knobs_.tile.columns)) {}

  void emit() const {
    const Tensor packed = work_.depth_scale ? scaled(pack()) : pack();
    const TileShape shape = knobs_.tile;
    const int64_t tiles = ceil_div(size_.rows, shape.rows);
    const int64_t blocks = ceil_div(tiles, knobs_.tiles_per_block);
    const int64_t panel_size = size_.depth * pitch_;
    const int64_t item_cost = knobs_.tiles_per_block * shape.rows *
                              ceil_div(shape.columns, program_.machine().lanes(size_.dtype)) *
                              (size_.depth + work_.epilogue.cost());

    KernelWriter k(program_);
    k.parallel(size_.batch * blocks * panels_, item_cost, [&](const Expr& item) {
      const Expr batch = item / (blocks * panels_);
      const Expr block = item / panels_ % blocks;
      const Expr panel_number = item % panels_;
      const Expr column = overlapped_start(panel_number, shape.columns, size_.columns);
      const Pointer left = k.pointer(work_.left) + offset_at(work_.left.walk(batch_axes_), batch);
      const Pointer panels = k.pointer(packed) + offset_at(packed.walk(batch_axes_), batch);
      const Expr first_tile = block * tiles / blocks;

      k.loop(first_tile, (block + 1) * tiles / blocks, [&](const Expr& tile_number) {
        const Expr first_row = overlapped_start(tile_number, shape.rows, size_.rows);
        Tile tile(k, size_.dtype, shape, bias_loader(k, batch, column));
        const Lookahead next{panels + (panel_number + 1) % panels_ * panel_size,
                             tile_number - first_tile, tiles / blocks};
        tile.multiply(row_pointers(left, first_row), depth_, panels + panel_number * panel_size,
                      knobs_.prefetches ? &next : nullptr);
        finish(k, tile, batch, first_row, column);
      });
    });
    k.launch(concat(work_.name, " ", size_.batch > 1 ? concat(size_.batch, " of ") : "",
                    shape_name({size_.rows, size_.columns, size_.depth}), " tile ",
                    shape_name({shape.rows, shape.columns})),
             2 * size_.batch * size_.rows * size_.columns * size_.depth);
  }

 private:
  static Axes shifted(Axes axes, int64_t by) {
    for (int64_t& axis : axes) axis += by;
    return axes;
  }

  // The weights can be packed in any order, so the sum follows the left operand's memory.
  Axes order_of_depth() const {
    return work_.left.transposed(axis_range(column_axis_, work_.left.rank())).layout();
  }

  // [batch..., panel, depth..., column in the panel], in the order of reading.
  Tensor pack() const {
    const int64_t last = work_.right.rank() - 1;
    Tensor right = work_.right.transposed(
        joined(joined(batch_axes_, shifted(depth_order_, work_.batch_rank)), {last}));
    for (const int64_t axis : batch_axes_) {
      if (right.strides[axis] == 0) right.dims[axis] = 1;
    }
    const int64_t width = knobs_.tile.columns;
    const auto panels_from = [&](int64_t column, int64_t count) {
      Tensor view = right.sliced(last, column, width).unsqueezed(work_.batch_rank);
      view.dims[work_.batch_rank] = count;
      view.strides[work_.batch_rank] = width * right.strides[last];
      return view;
    };
    Dims dims = panels_from(0, panels_).dims;
    dims.back() = pitch_;
    const Tensor packed = rearranged(program_, right, size_.dtype, dims, [&](const Tensor& result) {
      const Tensor used = result.sliced(last + 1, 0, width);
      const int64_t whole = size_.columns / width;
      return std::vector<Transfer>{{panels_from(0, whole), used.sliced(work_.batch_rank, 0, whole)},
                                   {panels_from(size_.columns - width, panels_ - whole),
                                    used.sliced(work_.batch_rank, whole, panels_ - whole)}};
    });
    std::copy_n(work_.right.dims.begin(), work_.batch_rank, dims.begin());
    return packed.broadcast(dims);
  }

  Tensor scaled(const Tensor& packed) const {
    const Tensor scale =
        work_.depth_scale->transposed(joined(batch_axes_, shifted(depth_order_, work_.batch_rank)))
            .unsqueezed(work_.batch_rank);
    Epilogue product;
    const std::vector<Epilogue::Term> factors{product.add_operand(packed),
                                              product.add_operand(scale.unsqueezed(scale.rank()))};
    product.add_function({[](const std::vector<Expr>& in) { return in[0] * promote(in[1]); }},
                         factors);
    product.set_output(program_.add_temporary(packed.dtype, packed.dims));
    emit_map(program_, product, "scale weights");
    return product.output();
  }

  std::function<Expr(int64_t, int64_t)> bias_loader(KernelWriter& k, const Expr& batch,
                                                    const Expr& column) const {
    if (!work_.bias) return {};
    return [&k, this, batch, column](int64_t first, int64_t lanes) {
      const Place place{
          {{batch_axes_, batch}, {{work_.batch_rank}, column + first}}, work_.batch_rank, lanes};
      return splat(promote(place.load(k, *work_.bias)), lanes);
    };
  }

  std::vector<Pointer> row_pointers(const Pointer& left, const Expr& first_row) const {
    const Walk walk = simplified(work_.left.walk(row_axes_));
    const int64_t rows = knobs_.tile.rows;
    if (!walk.empty() && walk.back().extent % rows == 0)
      return rows_from(left + offset_at(walk, first_row), rows, walk.back().stride);
    std::vector<Pointer> pointers;
    pointers.reserve(rows);
    for (int64_t row = 0; row < rows; ++row)
      pointers.push_back(left + offset_at(walk, first_row + row));
    return pointers;
  }

  void finish(KernelWriter& k, const Tile& tile, const Expr& batch, const Expr& first_row,
              const Expr& first_column) const {
    const auto store = [&](const Expr& row, const Expr& column, const Expr& sums) {
      const Place place{{{batch_axes_, batch},
                         {row_axes_, first_row + row},
                         {{column_axis_}, first_column + column}},
                        column_axis_,
                        sums.lanes()};
      work_.epilogue.store(k, place, sums);
    };
    if (work_.epilogue.cost() <= kMostUnrolledEpilogue) return tile.for_each(store);

    const Pointer staged = k.local(size_.dtype, knobs_.tile.rows * pitch_);
    tile.for_each([&](int64_t row, int64_t column, const Expr& sums) {
      (staged + row * pitch_ + column).store(sums);
    });
    const int64_t lanes = k.machine().lanes(size_.dtype);
    k.loop(knobs_.tile.rows, [&](const Expr& row) {
      for (int64_t column = 0; column < knobs_.tile.columns; column += lanes) {
        store(row, column,
              (staged + row * pitch_ + column).load(std::min(lanes, knobs_.tile.columns - column)));
      }
    });
  }

  Program& program_;
  const Contraction& work_;
  int64_t column_axis_;
  Axes batch_axes_;
  Axes row_axes_;
  Axes depth_order_;
  Walk depth_;
  ProductSize size_;
  ContractionKnobs knobs_;
  int64_t pitch_;
  int64_t panels_;
};

}  // namespace

void emit_contraction(Program& program, const Contraction& contraction) {
  if (contraction.epilogue.output().count() > 0) ContractionSchedule(program, contraction).emit();
}

}  // namespace graft::kernelgen
