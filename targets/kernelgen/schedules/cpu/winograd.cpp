// The output is cut into patches. Each patch of input is transformed into one value on each of some
// planes; each plane is a product of patches by channels with channels by filters; and the
// planes are transformed back into a patch of output.
#include "kernelgen/schedules/common/tile.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

// Planes are read side by side. One spare cache line keeps them out of each other's cache sets.
constexpr int64_t kPlanePadding = kCacheLine / sizeof(float);
constexpr int64_t kAliasedRow = 256;  // Likewise for rows of a multiple of this.

using Cells = std::vector<Expr>;

// Transforms each column of a grid, then each row of the result.
template <class Read, class Down, class Across, class Write>
void transform_grid(int64_t height, int64_t width, const Read& read, const Down& down,
                    const Across& across, const Write& write) {
  std::vector<Cells> columns;
  for (int64_t x = 0; x < width; ++x) {
    Cells column;
    for (int64_t y = 0; y < height; ++y) column.push_back(read(y, x));
    columns.push_back(down(column));
  }
  for (int64_t y = 0; y < std::ssize(columns[0]); ++y) {
    Cells row;
    for (const Cells& column : columns) row.push_back(column[y]);
    const Cells result = across(row);
    for (int64_t x = 0; x < std::ssize(result); ++x) write(y, x, result[x]);
  }
}

class WinogradSchedule {
 public:
  WinogradSchedule(const Winograd& work, int64_t lanes)
      : work_(work),
        down_(work.down),
        across_(work.across),
        planes_(down_.points() * across_.points()),
        taps_(down_.taps() * across_.taps()),
        channels_(work.input.dims[1].number() / work.groups),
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
  // Of a patch: the first output of those that dilation interleaves, and its own place among them.
  struct Corner {
    Expr image;
    std::array<Expr, 2> start;
    std::array<Expr, 2> phase;
  };

  // Some patches of one group, and where their planes are kept.
  struct Block {
    Expr group, number, begin, end;
    Pointer inputs, products;
  };

  const WinogradForm& form(size_t axis) const { return axis == 0 ? work_.down : work_.across; }

  Corner corner_of(const Expr& patch) const {
    const Expr row = patch / work_.patches_along(1);
    const std::array<Expr, 2> places{row % work_.patches_along(0), patch % work_.patches_along(1)};
    Corner corner{row / work_.patches_along(0), places, places};
    for (const size_t axis : {0, 1}) {
      corner.start[axis] = places[axis] / work_.dilations[axis] * work_.reach(axis);
      corner.phase[axis] = places[axis] % work_.dilations[axis];
    }
    return corner;
  }

  // One of the patch's cells of input. Zeros outside the image.
  Expr load_input(KernelWriter& k, const Corner& corner, const Expr& y, const Expr& x,
                  const Expr& channel, int64_t lanes) const {
    const auto place = [&](size_t axis, const Expr& cell) {
      return (corner.start[axis] + corner.phase[axis]) * form(axis).stride +
             cell * work_.dilations[axis] - work_.pads_before[axis];
    };
    const Expr row = place(0, y);
    const Expr column = place(1, x);
    const Pointer at = k.pointer(work_.input) + corner.image * work_.input.strides[0] +
                       row * work_.input.strides[2] + column * work_.input.strides[3] + channel;
    return at.load_if(is_inside(row, work_.input.dims[2]) & is_inside(column, work_.input.dims[3]),
                      lanes);
  }

  void transform_input(KernelWriter& k, const Block& block, const Expr& patch) const {
    const Corner corner = corner_of(patch);
    const Pointer to = block.inputs + (patch - block.begin) * input_row_;
    k.vector_loop(channels_, lanes_, [&](const Expr& channel, int64_t lanes) {
      transform_grid(
          down_.cells(), across_.cells(),
          [&](int64_t y, int64_t x) {
            return load_input(k, corner, y, x, block.group * channels_ + channel, lanes);
          },
          [&](const Cells& cells) { return down_.of_input(cells); },
          [&](const Cells& cells) { return across_.of_input(cells); },
          [&](int64_t y, int64_t x, const Expr& value) {
            const double scale = work_.planes ? 1 : down_.scale(y) * across_.scale(x);
            (to + (y * across_.points() + x) * input_plane_ + channel)
                .store(scale == 1 ? value : value * scale);
          });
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
    k.loop(block.begin, block.end, [&](const Expr& patch) {
      const Corner corner = corner_of(patch);
      k.vector_loop(filters.count, lanes_, [&](const Expr& column, int64_t lanes) {
        const Pointer outputs = k.local(DType::f32, down_.outputs() * across_.outputs() * lanes);
        const Expr filter = block.group * filters_.extent() + filters.first + column;
        prefetch_next_outputs(k, corner, filter, lanes);
        const Expr is_spoilt = transform_output(
            k, block.products + (patch - block.begin) * pitch_ + column, outputs, lanes);
        k.when(is_spoilt,
               [&] { recompute_directly(k, block, corner, taps + column, outputs, lanes); });
        store_outputs(k, corner, outputs, filter, lanes);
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

  Place output_place(const Corner& corner, const Expr& y, const Expr& x, const Expr& filter,
                     int64_t lanes) const {
    const auto place = [&](size_t axis, const Expr& cell) {
      return corner.start[axis] + corner.phase[axis] + cell * work_.dilations[axis];
    };
    return {{{{0}, corner.image}, {{1}, filter}, {{2}, place(0, y)}, {{3}, place(1, x)}}, 1, lanes};
  }

  // Those of the next patch along the row.
  void prefetch_next_outputs(KernelWriter& k, const Corner& corner, const Expr& filter,
                             int64_t lanes) const {
    const int64_t width = across_.outputs();
    for (int64_t cell = 0; cell < down_.outputs() * width; ++cell) {
      work_.epilogue.prefetch(
          k, output_place(corner, cell / width, width + cell % width, filter, lanes));
    }
  }

  // Returns whether any product is not finite.
  Expr transform_output(KernelWriter& k, const Pointer& products, const Pointer& outputs,
                        int64_t lanes) const {
    Expr witnesses = k.constant({DType::f32, lanes}, 0);
    transform_grid(
        down_.points(), across_.points(),
        [&](int64_t y, int64_t x) {
          return (products + (y * across_.points() + x) * product_plane_).load(lanes);
        },
        [&](const Cells& cells) { return down_.to_output(cells); },
        [&](const Cells& cells) { return across_.to_output(cells); },
        [&](int64_t y, int64_t x, const Expr& value) {
          (outputs + (y * across_.outputs() + x) * lanes).store(value);
          if (down_.is_witness(y) && across_.is_witness(x)) witnesses = witnesses + value;
        });
    return fold_lanes(is_nan(witnesses * 0), operator|);
  }

  void store_outputs(KernelWriter& k, const Corner& corner, const Pointer& outputs,
                     const Expr& filter, int64_t lanes) const {
    const Expr bias = work_.bias ? Place{{{{0}, filter}}, 0, lanes}.load(k, *work_.bias) : Expr();
    const auto span = [&](size_t axis) {
      return Tiling(work_.epilogue.output().dims[2 + axis], work_.reach(axis),
                    Tiling::Edge::overhang)
          .at(corner.start[axis]);
    };
    const int64_t step = work_.dilations[0];
    const int64_t width = across_.outputs();
    const Span cells = span(1);
    k.loop((span(0).held() - corner.phase[0] + (step - 1)) / step, [&](const Expr& y) {
      for (int64_t x = 0; x < width; ++x) {
        k.when(cells.holds(corner.phase[1] + x * work_.dilations[1]), [&] {
          const Expr sums = (outputs + (y * width + x) * lanes).load(lanes);
          work_.epilogue.store(k, output_place(corner, y, x, filter, lanes),
                               work_.bias ? sums + bias : sums);
        });
      }
    });
  }

  // The transforms turn one infinite input into NaN all over its patch, also where the convolution
  // is finite. Such a patch is done again the plain way.
  void recompute_directly(KernelWriter& k, const Block& block, const Corner& corner,
                          const Pointer& taps, const Pointer& outputs, int64_t lanes) const {
    k.loop(down_.outputs() * across_.outputs(), [&](const Expr& cell) {
      const Variable sum = k.variable({DType::f32, lanes}, 0);
      k.loop(taps_, [&](const Expr& tap) {
        const Expr y = cell / across_.outputs() * work_.down.stride + tap / across_.taps();
        const Expr x = cell % across_.outputs() * work_.across.stride + tap % across_.taps();
        k.loop(channels_, [&](const Expr& channel) {
          const Expr input = load_input(k, corner, y, x, block.group * channels_ + channel, 1);
          const Expr weight = promote((taps + (channel * taps_ + tap) * pitch_).load(lanes));
          sum.set(multiply_add(input, weight, sum.get()));
        });
      });
      (outputs + cell * lanes).store(sum.get());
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
