// Winograd's algorithm on a processor: a task keeps the planes of a block of patches in its cache.
#include "kernelgen/schedules/common/patches.hpp"
#include "kernelgen/schedules/common/tile.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

// Planes are read side by side. One spare cache line keeps them out of each other's cache sets.
constexpr int64_t kPlanePadding = kCacheLine / sizeof(float);
constexpr int64_t kAliasedRow = 256;  // Likewise for rows of a multiple of this.

using Cells = std::vector<Expr>;

class WinogradSchedule {
 public:
  WinogradSchedule(const Winograd& work, int64_t lanes)
      : work_(work),
        down_(work.down),
        across_(work.across),
        planes_(down_.points() * across_.points()),
        taps_(down_.taps() * across_.taps()),
        channels_(work.channels()),
        patches_(work.patches(), work.tile.rows, Tiling::Edge::tails, work.blocks),
        filters_(work.epilogue.output().dims[1] / work.groups, work.tile.columns),
        lanes_(lanes),
        pitch_(work.tile.pitch()),
        block_rows_(patches_.block_cells().is_fixed() ? patches_.block_cells().number()
                                                      : (work.block_tiles + 1) * work.tile.rows),
        input_row_(channels_ + (channels_ % kAliasedRow == 0 ? kPlanePadding : 0)),
        input_plane_(block_rows_ * input_row_ + kPlanePadding),
        product_plane_(block_rows_ * pitch_ + kPlanePadding) {}

  void emit(Program& program) const {
    const Size panels = filters_.tiles();
    const Size parts = work_.filter_parts;
    const Size panel_cost = planes_ * ceil_div(patches_.extent(), patches_.blocks()) * channels_ *
                            ceil_div(pitch_, lanes_);
    KernelWriter k(program);
    const Pointer products = k.scratch(DType::f32, planes_ * product_plane_);
    const Pointer inputs = k.scratch(DType::f32, planes_ * input_plane_);
    const Size items = patches_.blocks() * work_.groups * parts;
    k.parallel(items, panels * panel_cost / parts, [&](const Expr& item) {
      const Expr number = item / parts / work_.groups;
      const Block block{item / parts % work_.groups, number, patches_.begin(number),
                        patches_.end(number),        inputs, products};
      k.loop(block.begin, block.end, [&](const Expr& patch) { transform_input(k, block, patch); });
      k.loop(item % parts * panels / parts, (item % parts + 1) * panels / parts,
             [&](const Expr& panel) { compute_panel(k, block, filters_[panel]); });
    });
    k.launch(work_.title(), 2 * work_.epilogue.output().count() * channels_ * taps_);
  }

 private:
  // Some patches of one group, and where their planes are kept.
  struct Block {
    Expr group, number, begin, end;
    Pointer inputs, products;
  };

  void transform_input(KernelWriter& k, const Block& block, const Expr& number) const {
    const Patch patch(k, work_, block.group, number);
    const Pointer to = block.inputs + (number - block.begin) * input_row_;
    k.vector_loop(channels_, lanes_, [&](const Expr& channel, int64_t lanes) {
      patch.transform_input(channel, lanes, to + channel, input_plane_, !work_.planes);
    });
  }

  void compute_panel(KernelWriter& k, const Block& block, const Span& filters) const {
    const Expr panel = block.group * filters_.tiles() + filters.number;
    const Pointer taps = k.pointer(work_.taps) + panel * (channels_ * taps_ * pitch_);
    if (work_.planes) {
      multiply_planes(k, block, filters,
                      k.pointer(*work_.planes) + panel * (planes_ * channels_ * pitch_));
    } else {
      multiply_from_taps(k, block, taps);
    }
    const int64_t width = across_.outputs();
    const Expr first = patches_[patches_.first_tile(block.number)].fresh;
    k.loop(first, block.end, [&](const Expr& number) {
      const Patch patch(k, work_, block.group, number);
      k.vector_loop(filters.count, lanes_, [&](const Expr& column, int64_t lanes) {
        const Pointer outputs = k.local(DType::f32, down_.outputs() * width * lanes);
        const Expr filter = block.group * filters_.extent() + filters.first + column;
        prefetch_next_outputs(k, patch, filter, lanes);
        const Expr is_spoilt = patch.transform_output(
            block.products + (number - block.begin) * pitch_ + column, product_plane_, lanes,
            [&](int64_t y, int64_t x, const Expr& sums) {
              (outputs + (y * width + x) * lanes).store(sums);
            });
        k.when(is_spoilt, [&] {
          k.loop(down_.outputs() * width, [&](const Expr& cell) {
            (outputs + cell * lanes)
                .store(patch.convolve(cell / width, cell % width, taps + column, lanes));
          });
        });
        const Expr foreign = work_.filter_parts == 1 ? Expr(0) : k.foreign_cells(filters, column);
        store_outputs(k, patch, outputs, filter, lanes, foreign);
      });
    });
  }

  void multiply_planes(KernelWriter& k, const Block& block, const Span& filters,
                       const Pointer& planes) const {
    const int64_t plane_size = channels_ * pitch_;
    k.loop(planes_, [&](const Expr& plane) {
      const Pointer weights = planes + plane * plane_size;
      patches_.each_tile(k, block.number, [&](const Span& patches) {
        const Expr row = patches.first - block.begin;
        Tile tile(k, widening_multiplier(DType::f32, DType::f32),
                  {patches.count, filters.count, work_.tile.lanes});
        tile.multiply(rows_from(block.inputs + plane * input_plane_ + row * input_row_,
                                patches.count, input_row_),
                      {weights}, {{channels_, 1, pitch_}},
                      Lookahead::of(weights + plane_size, patches_, block.number, patches));
        const Pointer to = block.products + plane * product_plane_ + row * pitch_;
        tile.for_each([&](int64_t i, int64_t column, const Expr& sums) {
          (to + i * pitch_ + column).store(sums);
        });
      });
    });
  }

  // A chunk of taps stays in the first-level cache while each row of planes is made from it, in
  // registers. The tile is one vector wide.
  void multiply_from_taps(KernelWriter& k, const Block& block, const Pointer& taps) const {
    const int64_t chunk = *work_.chunk;
    k.loop(planes_ * product_plane_ / work_.tile.lanes, [&](const Expr& vector) {
      (block.products + vector * work_.tile.lanes)
          .store(k.constant({DType::f32, work_.tile.lanes}, 0));
    });
    k.loop(channels_ / chunk, [&](const Expr& number) {
      patches_.each_tile(k, block.number, [&](const Span& patches) {
        for (int64_t y = 0; y < down_.points(); ++y)
          multiply_row_of_planes(k, block, patches, y, taps, number * chunk);
      });
    });
  }

  void multiply_row_of_planes(KernelWriter& k, const Block& block, const Span& patches, int64_t y,
                              const Pointer& taps, const Expr& first_channel) const {
    const int64_t lanes = work_.tile.lanes;
    const int64_t points = across_.points();
    const Expr row = patches.first - block.begin;
    const Pointer inputs = block.inputs + y * points * input_plane_ + row * input_row_;
    const Pointer products = block.products + y * points * product_plane_ + row * pitch_;
    const auto product = [&](int64_t x, int64_t i) {
      return products + x * product_plane_ + i * pitch_;
    };
    Sums sums(points);
    for (int64_t x = 0; x < points; ++x) {
      for (int64_t i = 0; i < patches.count; ++i)
        sums[x].push_back(k.variable(product(x, i).load(lanes)));
    }
    k.loop(first_channel, first_channel + *work_.chunk, [&](const Expr& channel) {
      const Pointer own = taps + channel * (taps_ * pitch_);
      for (int64_t tap = y; tap < taps_; tap += down_.points())
        (own + (*work_.chunk * taps_ + tap) * pitch_).prefetch();
      Cells line;
      for (int64_t x = 0; x < across_.taps(); ++x) {
        Cells column;
        for (int64_t tap = x; tap < taps_; tap += across_.taps())
          column.push_back(promote((own + tap * pitch_).load(lanes)));
        line.push_back(down_.of_filter(column)[y]);
      }
      line = across_.of_filter(line);
      for (int64_t x = 0; x < points; ++x) {
        for (int64_t i = 0; i < patches.count; ++i) {
          const Expr input = (inputs + x * input_plane_ + i * input_row_ + channel).load();
          sums[x][i].set(multiply_add(input, line[x], sums[x][i].get()));
        }
      }
    });
    for (int64_t i = 0; i < patches.count; ++i) {
      // An earlier tile of the block may have added this row.
      k.when(patches.is_fresh(i) | equal(patches.first, block.begin), [&] {
        for (int64_t x = 0; x < points; ++x) product(x, i).store(sums[x][i].get());
      });
    }
  }

  // Those of the next patch along the row.
  void prefetch_next_outputs(KernelWriter& k, const Patch& patch, const Expr& filter,
                             int64_t lanes) const {
    const int64_t width = across_.outputs();
    for (int64_t cell = 0; cell < down_.outputs() * width; ++cell) {
      work_.epilogue.prefetch(
          k, patch.output_place(cell / width, width + cell % width, filter, lanes));
    }
  }

  void store_outputs(KernelWriter& k, const Patch& patch, const Pointer& outputs,
                     const Expr& filter, int64_t lanes, const Expr& foreign_lanes) const {
    const Expr bias = work_.bias ? Place{{{{0}, filter}}, 0, lanes}.load(k, *work_.bias) : Expr();
    const auto span = [&](size_t axis) {
      return Tiling(work_.epilogue.output().dims[2 + axis], work_.reach(axis),
                    Tiling::Edge::overhang)
          .at(patch.start(axis));
    };
    const int64_t step = work_.dilations[0];
    const int64_t width = across_.outputs();
    const Span cells = span(1);
    k.loop((span(0).held() - patch.phase(0) + (step - 1)) / step, [&](const Expr& y) {
      for (int64_t x = 0; x < width; ++x) {
        k.when(cells.holds(patch.phase(1) + x * work_.dilations[1]), [&] {
          const Expr sums = (outputs + (y * width + x) * lanes).load(lanes);
          Place place = patch.output_place(y, x, filter, lanes);
          place.foreign_lanes = foreign_lanes;
          work_.epilogue.store(k, place, work_.bias ? sums + bias : sums);
        });
      }
    });
  }

  const Winograd& work_;
  WinogradTransform down_;
  WinogradTransform across_;
  int64_t planes_;
  int64_t taps_;
  int64_t channels_;  // Of a group.
  Tiling patches_;
  Tiling filters_;  // Of a group.
  int64_t lanes_;
  int64_t pitch_;
  int64_t block_rows_;
  int64_t input_row_;
  int64_t input_plane_;
  int64_t product_plane_;
};

}  // namespace

void emit(const Winograd& work, Program& program) {
  WinogradSchedule(work, program.machine().lanes(DType::f32)).emit(program);
}

}  // namespace graft::kernelgen
