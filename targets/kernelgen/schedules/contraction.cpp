#include "kernelgen/schedules/contraction.hpp"

#include <algorithm>

#include "kernelgen/schedules/knobs.hpp"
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

Axes shifted(Axes axes, int64_t by) {
  for (int64_t& axis : axes) axis += by;
  return axes;
}

}  // namespace

Contraction Contraction::with_longer_batch() const {
  const auto repeated = [&](const Tensor& tensor) {
    Tensor view = tensor.unsqueezed(batch_rank);
    view.dims[batch_rank] = left.dims[batch_rank];
    return view;
  };
  Contraction longer = *this;
  ++longer.batch_rank;
  longer.right = repeated(right);
  if (bias) longer.bias = repeated(*bias);
  if (depth_scale) longer.depth_scale = repeated(*depth_scale);
  return longer;
}

ContractionSchedule::ContractionSchedule(Program& program, Contraction contraction,
                                         const TileTuner& tune_tile)
    : program_(program),
      work_(std::move(contraction)),
      column_axis_(work_.epilogue.output().rank() - 1),
      batch_axes_(axis_range(0, work_.batch_rank)),
      row_axes_(axis_range(work_.batch_rank, column_axis_)),
      depth_order_(order_of_depth()),
      depth_(work_.left.walk(shifted(depth_order_, column_axis_))),
      size_{length(work_.left.walk(batch_axes_)),
            length(work_.left.walk(row_axes_)),
            work_.right.dims.back(),
            length(depth_),
            computed_as(work_.left.dtype),
            row_run()},
      knobs_(choose_knobs(tune_tile)),
      pitch_(knobs_.tile.pitch()),
      panels_(ceil_div(size_.columns, panel_width())),
      packed_(work_.depth_scale ? scaled(pack()) : pack()) {
  if (program.machine().style == Style::mobile_gpu && knobs_.tile.lanes == 4 && !work_.depth_scale)
    program.prefer_image(packed_);
}

void ContractionSchedule::emit() const {
  if (program_.machine().is_gpu()) return emit_for_gpu();
  const int64_t tiles = ceil_div(size_.rows, knobs_.tile.rows);
  const int64_t blocks = ceil_div(tiles, knobs_.tiles_per_block);
  const int64_t vectors = knobs_.tiles_per_block * knobs_.tile.rows * knobs_.tile.vectors();

  KernelWriter k(program_);
  k.parallel(size_.batch * blocks * panels_, vectors * (size_.depth + work_.epilogue.cost()),
             [&](const Expr& item) {
               const Expr panel = item % panels_;
               const Expr rest = item / panels_;
               const Expr batch = has_inner_batch() ? rest % size_.batch : rest / blocks;
               const Expr block = has_inner_batch() ? rest / size_.batch : rest % blocks;
               const Expr first = block * tiles / blocks;
               k.loop(first, (block + 1) * tiles / blocks, [&](const Expr& number) {
                 const Lookahead next{panel_at(k, batch, (panel + 1) % panels_), number - first,
                                      tiles / blocks};
                 compute_tile(k, {batch, panel, number}, knobs_.streams_weights ? &next : nullptr,
                              {});
               });
             });
  k.launch(name(), flops());
}

void ContractionSchedule::compute_panel(KernelWriter& k, const Expr& batch, const Expr& panel,
                                        const Sink& sink) const {
  k.loop(ceil_div(size_.rows, knobs_.tile.rows),
         [&](const Expr& number) { compute_tile(k, {batch, panel, number}, nullptr, sink); });
}

std::string ContractionSchedule::name() const {
  return concat(sized_name(), " tile ", shape_name({knobs_.tile.rows, panel_width()}));
}

std::string ContractionSchedule::sized_name() const {
  return concat(work_.name, " ", size_.batch > 1 ? concat(size_.batch, " of ") : "",
                shape_name({size_.rows, size_.columns, size_.depth}));
}

ContractionKnobs ContractionSchedule::choose_knobs(const TileTuner& tune_tile) const {
  ContractionKnobs knobs = choose_contraction(program_.machine(), size_);
  if (!tune_tile) return tuned(program_, sized_name(), size_, knobs);
  knobs.tile = tune_tile(size_, knobs.tile);
  return knobs;
}

// The weights can be packed in any order, so the sum follows the left operand's memory.
Axes ContractionSchedule::order_of_depth() const {
  const Tensor depth = work_.left.transposed(axis_range(column_axis_, work_.left.rank()));
  Axes order = depth.layout();
  const Walk walk = simplified(depth.walk(order));
  // Not so along a window's row. Unrolled, neighbouring windows share its loads, and LLVM would
  // keep those in registers that the sums need.
  if (walk.size() > 1 && walk.back().extent <= std::min(kShortRun, walk.end()[-2].extent))
    std::rotate(order.begin(), order.end() - 1, order.end());
  return order;
}

int64_t ContractionSchedule::row_run() const {
  const Walk walk = simplified(work_.left.walk(row_axes_));
  return walk.size() <= 1 ? 0 : walk.back().extent;
}

// Whether the batch lies within a row of the output, as the groups of a convolution do.
bool ContractionSchedule::has_inner_batch() const {
  const Walk batch = simplified(work_.epilogue.output().walk(batch_axes_));
  const Walk rows = simplified(work_.epilogue.output().walk(row_axes_));
  return !batch.empty() && !rows.empty() && batch.front().stride < rows.back().stride;
}

// [batch..., panel, depth..., column in the panel], in the order of reading.
Tensor ContractionSchedule::pack() const {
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

Tensor ContractionSchedule::scaled(const Tensor& packed) const {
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

Pointer ContractionSchedule::panel_at(KernelWriter& k, const Expr& batch, const Expr& panel) const {
  return Place{{{batch_axes_, batch}}}.in(k, packed_) + panel * (size_.depth * pitch_);
}

std::vector<Pointer> ContractionSchedule::row_pointers(const Pointer& left,
                                                       const Expr& first_row) const {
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

Tile::Initial ContractionSchedule::bias_from(KernelWriter& k, const Expr& batch,
                                             const Expr& first) const {
  if (!work_.bias) return nullptr;
  return [&k, batch, first, this](int64_t column, int64_t lanes) {
    const Place place{
        {{batch_axes_, batch}, {{work_.batch_rank}, first + column}}, work_.batch_rank, lanes};
    return splat(promote(place.load(k, *work_.bias)), lanes);
  };
}

void ContractionSchedule::compute_tile(KernelWriter& k, const TileAt& at,
                                       const Lookahead* lookahead, const Sink& sink) const {
  const Expr first_row = overlapped_start(at.number, knobs_.tile.rows, size_.rows);
  const Expr first = first_column(at.panel);
  // A tile touches a short piece of each row, a pattern that the hardware does not foresee.
  for (int64_t row = 0; row < knobs_.tile.rows && !sink; ++row) {
    work_.epilogue.prefetch(
        k, {{{batch_axes_, at.batch}, {row_axes_, first_row + row}, {{column_axis_}, first}},
            column_axis_,
            panel_width()});
  }
  Tile tile(k, size_.dtype, knobs_.tile, bias_from(k, at.batch, first));
  tile.multiply(row_pointers(Place{{{batch_axes_, at.batch}}}.in(k, work_.left), first_row), depth_,
                panel_at(k, at.batch, at.panel), lookahead);

  const auto finish = [&](const Expr& row, const Expr& column, const Expr& sums) {
    const Place place{
        {{batch_axes_, at.batch}, {row_axes_, first_row + row}, {{column_axis_}, first + column}},
        column_axis_,
        sums.lanes()};
    if (sink) {
      sink(first_row + row, column, work_.epilogue.evaluate(k, place, sums));
    } else {
      work_.epilogue.store(k, place, sums);
    }
  };
  if (work_.epilogue.cost() <= kMostUnrolledEpilogue || k.machine().is_gpu()) return tile.for_each(finish);

  const Pointer staged = k.local(size_.dtype, knobs_.tile.rows * pitch_);
  tile.for_each([&](int64_t row, int64_t column, const Expr& sums) {
    (staged + row * pitch_ + column).store(sums);
  });
  const int64_t lanes = knobs_.tile.lanes;
  k.loop(knobs_.tile.rows, [&](const Expr& row) {
    for (int64_t column = 0; column < panel_width(); column += lanes) {
      finish(row, column,
             (staged + row * pitch_ + column).load(std::min(lanes, panel_width() - column)));
    }
  });
}

}  // namespace graft::kernelgen
