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
// The tiles that fetch the next panel, where a block may have any number.
constexpr int64_t kOpenSharers = 8;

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
      batch_(length(work_.left.walk(batch_axes_))),
      rows_(length(work_.left.walk(row_axes_))),
      columns_(work_.right.dims.back()),
      size_(size_for_cost_model()),
      knobs_(choose_knobs(tune_tile)),
      pitch_(knobs_.tile.pitch()),
      panels_(ceil_div(columns_, panel_width())),
      packed_(work_.depth_scale ? scaled(pack()) : pack()) {
  if (program.machine().style == Style::mobile_gpu && knobs_.tile.lanes == 4 && !work_.depth_scale)
    program.prefer_image(packed_);
}

void ContractionSchedule::emit() const {
  if (program_.machine().is_gpu()) return emit_for_gpu();
  const Size tiles = ceil_div(rows_, knobs_.tile.rows);
  const Size blocks = ceil_div(tiles, knobs_.tiles_per_block);
  const Size vectors =
      smaller(knobs_.tiles_per_block, tiles) * knobs_.tile.rows * knobs_.tile.vectors();
  const int64_t sharers =
      tiles.is_fixed() ? (tiles / blocks).number() : std::min(knobs_.tiles_per_block, kOpenSharers);
  // A decoder has one row at each step, on which a whole tile would be wasted.
  const bool may_be_lone = !rows_.is_fixed() && rows_.lowest() <= 1 && size_.row_run == 0;

  KernelWriter k(program_);
  k.parallel(
      batch_ * blocks * panels_, vectors * (length(depth_) + work_.epilogue.cost()),
      [&](const Expr& item) {
        const Expr panel = item % panels_;
        const Expr rest = item / panels_;
        const Expr batch = has_inner_batch() ? rest % batch_ : rest / blocks;
        const Expr block = has_inner_batch() ? rest / batch_ : rest % blocks;
        const Expr first = block * tiles / blocks;
        k.when(may_be_lone ? rows_ > 1 : 1, [&] {
          k.loop(first, (block + 1) * tiles / blocks, [&](const Expr& number) {
            const Lookahead next{
                panel_at(k, batch, (panel + 1) % panels_),
                tiles.is_fixed() ? number - first : at_most(number - first, sharers - 1), sharers};
            compute_tile(k, {batch, panel, number}, knobs_.streams_weights ? &next : nullptr, {});
          });
        });
        k.when(may_be_lone ? rows_ <= 1 : 0,
               [&] { compute_tile(k, {batch, panel, 0, true}, nullptr, {}); });
      });
  k.launch(name(), flops());
}

void ContractionSchedule::compute_panel(KernelWriter& k, const Expr& batch, const Expr& panel,
                                        const Sink& sink) const {
  k.loop(ceil_div(rows_, knobs_.tile.rows),
         [&](const Expr& number) { compute_tile(k, {batch, panel, number}, nullptr, sink); });
}

std::string ContractionSchedule::name() const {
  return concat(sized_name(), " tile ", shape_name({knobs_.tile.rows, panel_width()}));
}

std::string ContractionSchedule::sized_name() const {
  return concat(work_.name, " ", batch_.highest() > 1 ? concat(batch_, " of ") : "",
                shape_name({rows_, columns_, length(depth_)}));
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
  if (walk.size() > 1 &&
      walk.back().extent.highest() <= std::min(kShortRun, walk.end()[-2].extent.typical()))
    std::rotate(order.begin(), order.end() - 1, order.end());
  return order;
}

// An open extent is taken for one that any tile divides, so the best shape in the long run wins.
ProductSize ContractionSchedule::size_for_cost_model() const {
  const auto ample = [](const Size& size, int64_t multiple) {
    return size.is_fixed() ? size.number() : round_up(size.typical(), multiple);
  };
  return {batch_.typical(),
          ample(rows_, 840),
          ample(columns_, 192),
          length(depth_).typical(),
          computed_as(work_.left.dtype),
          row_run(),
          !columns_.is_fixed()};
}

int64_t ContractionSchedule::row_run() const {
  const Walk walk = simplified(work_.left.walk(row_axes_));
  return walk.size() <= 1 ? 0 : walk.back().extent.typical();
}

// Whether the batch lies within a row of the output, as the groups of a convolution do.
bool ContractionSchedule::has_inner_batch() const {
  const Walk batch = simplified(work_.epilogue.output().walk(batch_axes_));
  const Walk rows = simplified(work_.epilogue.output().walk(row_axes_));
  return !batch.empty() && !rows.empty() &&
         batch.front().stride.typical() < rows.back().stride.typical();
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
  const auto panels_from = [&](const Size& column, const Size& count) {
    Tensor view = right.sliced(last, column, width).unsqueezed(work_.batch_rank);
    view.dims[work_.batch_rank] = count;
    view.strides[work_.batch_rank] = width * right.strides[last];
    return view;
  };
  Sizes dims = panels_from(0, panels_).dims;
  dims.back() = pitch_;
  const Tensor packed = rearranged(program_, right, size_.dtype, dims, [&](const Tensor& result) {
    const Tensor used = result.sliced(last + 1, 0, width);
    const Size whole = columns_ / width;
    const Transfer most{panels_from(0, whole), used.sliced(work_.batch_rank, 0, whole)};
    if (columns_.is_fixed()) {
      return std::vector<Transfer>{most,
                                   {panels_from(columns_ - width, panels_ - whole),
                                    used.sliced(work_.batch_rank, whole, panels_ - whole)}};
    }
    // There may be too few columns to overlap, so the last panel is only partly filled.
    const auto rest_of = [&](const Tensor& panel) {
      return panel.sliced(last + 1, 0, columns_ % width);
    };
    return std::vector<Transfer>{
        most,
        {rest_of(panels_from(whole * width, 1)), rest_of(used.sliced(work_.batch_rank, whole, 1))}};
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
  return Place{{{batch_axes_, batch}}}.in(k, packed_) + panel * (length(depth_) * pitch_);
}

// Where there may be fewer rows than a tile has, the spare ones repeat the last.
Expr ContractionSchedule::row_of(const Expr& first_row, const Expr& i) const {
  const int64_t rows = knobs_.tile.rows;
  const bool is_whole = rows_.lowest() >= rows || rows_ % rows == 0;
  return is_whole ? first_row + i : at_most(at_least(first_row, 0) + i, rows_ - 1);
}

std::vector<Pointer> ContractionSchedule::row_pointers(const Pointer& left, const Expr& first_row,
                                                       int64_t rows) const {
  const Walk walk = simplified(work_.left.walk(row_axes_));
  if (!walk.empty() && walk.back().extent % rows == 0)
    return rows_from(left + offset_at(walk, first_row), rows, walk.back().stride);
  std::vector<Pointer> pointers;
  pointers.reserve(rows);
  for (int64_t row = 0; row < rows; ++row)
    pointers.push_back(left + offset_at(walk, row_of(first_row, row)));
  return pointers;
}

Expr ContractionSchedule::load_bias(KernelWriter& k, const Expr& batch, const Expr& column,
                                    int64_t lanes) const {
  const Place place{{{batch_axes_, batch}, {{work_.batch_rank}, column}}, work_.batch_rank, lanes};
  return splat(promote(place.load(k, *work_.bias)), lanes);
}

// A panel of open columns may reach past the bias, which is then added at the end.
Tile::Initial ContractionSchedule::bias_from(KernelWriter& k, const Expr& batch,
                                             const Expr& first) const {
  if (!work_.bias || !columns_.is_fixed()) return nullptr;
  return [&k, batch, first, this](int64_t column, int64_t lanes) {
    return load_bias(k, batch, first + column, lanes);
  };
}

void ContractionSchedule::compute_tile(KernelWriter& k, const TileAt& at,
                                       const Lookahead* lookahead, const Sink& sink) const {
  const TileShape shape{at.is_lone_row ? 1 : knobs_.tile.rows, panel_width(), knobs_.tile.lanes};
  const Expr first_row = overlapped_start(at.number, shape.rows, rows_);
  const Expr first = first_column(at.panel);
  const auto place_of = [&](const Expr& row, const Expr& column, int64_t lanes) {
    return Place{{{batch_axes_, at.batch},
                  {row_axes_, row_of(first_row, row)},
                  {{column_axis_}, first + column}},
                 column_axis_,
                 lanes};
  };
  // A tile touches a short piece of each row, a pattern that the hardware does not foresee.
  for (int64_t row = 0; row < shape.rows && !sink; ++row)
    work_.epilogue.prefetch(k, place_of(row, 0, panel_width()));
  Tile tile(k, size_.dtype, shape, bias_from(k, at.batch, first));
  tile.multiply(
      row_pointers(Place{{{batch_axes_, at.batch}}}.in(k, work_.left), first_row, shape.rows),
      depth_, panel_at(k, at.batch, at.panel), lookahead);

  const auto finish = [&](const Expr& row, const Expr& column, const Expr& sums) {
    const Place place = place_of(row, column, sums.lanes());
    if (sink) {
      sink(first_row + row, column, work_.epilogue.evaluate(k, place, sums));
    } else {
      work_.epilogue.store(k, place, sums);
    }
  };
  if (columns_.is_fixed() &&
      (work_.epilogue.cost() <= kMostUnrolledEpilogue || k.machine().is_gpu()))
    return tile.for_each(finish);

  const Pointer staged = k.local(size_.dtype, shape.rows * pitch_);
  tile.for_each([&](int64_t row, int64_t column, const Expr& sums) {
    (staged + row * pitch_ + column).store(sums);
  });
  k.loop(shape.rows, [&](const Expr& row) {
    const Pointer sums = staged + row * pitch_;
    if (columns_.is_fixed()) {
      for (int64_t column = 0; column < panel_width(); column += shape.lanes)
        finish(row, column, (sums + column).load(std::min(shape.lanes, panel_width() - column)));
      return;
    }
    const Expr first_vector = at.panel * shape.vectors();
    k.loop(first_vector, at_most(first_vector + shape.vectors(), ceil_div(columns_, shape.lanes)),
           [&](const Expr& vector) {
             k.vector_at(vector, columns_, shape.lanes, [&](const Expr& column, int64_t lanes) {
               const Expr sum = (sums + (column - first)).load(lanes);
               finish(row, column - first,
                      work_.bias ? sum + load_bias(k, at.batch, column, lanes) : sum);
             });
           });
  });
}

}  // namespace graft::kernelgen
