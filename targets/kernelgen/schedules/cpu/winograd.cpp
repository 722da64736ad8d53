// The output is cut into patches. Each patch of input is transformed into one value on each of 16
// to 36 planes; each plane is a product of patches by channels with channels by filters; and the
// planes are transformed back into a patch of output.
#include "kernelgen/plan/winograd_transform.hpp"
#include "kernelgen/schedules/common/tile.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

// Planes are read side by side. One spare cache line keeps them out of each other's cache sets.
constexpr int64_t kPlanePadding = kCacheLine / sizeof(float);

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
  static constexpr int64_t kTaps = Winograd::kTaps;

  WinogradSchedule(const Winograd& work, int64_t lanes)
      : work_(work),
        down_(work.patch_height),
        across_(work.patch_width),
        planes_(down_.points() * across_.points()),
        channels_(work.input.dims[1].number()),
        patches_(work.patches(), work.tile.rows, Tiling::Edge::tails, work.blocks),
        filters_(work.epilogue.output().dims[1], work.tile.columns),
        lanes_(lanes),
        pitch_(work.tile.pitch()),
        block_rows_(patches_.block_cells().is_fixed() ? patches_.block_cells().number()
                                                      : (work.block_tiles + 1) * work.tile.rows),
        input_plane_(block_rows_ * channels_ + kPlanePadding),
        product_plane_(block_rows_ * pitch_ + kPlanePadding) {}

  void emit(Program& program) const {
    const Size panels = filters_.tiles();
    const Size parts = work_.filter_parts;
    const Size panel_cost = planes_ * ceil_div(patches_.extent(), patches_.blocks()) * channels_ *
                            ceil_div(pitch_, lanes_);
    KernelWriter k(program);
    const Pointer products = k.scratch(DType::f32, planes_ * product_plane_);
    const Pointer inputs = k.scratch(DType::f32, planes_ * input_plane_);
    k.parallel(patches_.blocks() * parts, panels * panel_cost / parts, [&](const Expr& item) {
      const Expr number = item / parts;
      const Block block{number, patches_.begin(number), patches_.end(number), inputs, products};
      k.loop(block.begin, block.end, [&](const Expr& patch) {
        transform_input(k, patch, inputs + (patch - block.begin) * channels_);
      });
      k.loop(item % parts * panels / parts, (item % parts + 1) * panels / parts,
             [&](const Expr& panel) { compute_panel(k, block, filters_[panel]); });
    });
    k.launch(
        concat("winograd ", shape_name({work_.patch_height, work_.patch_width}), " ",
               shape_name({patches_.extent(), filters_.extent(), channels_}), " tile ",
               shape_name({work_.tile.rows, work_.tile.columns}), " blocks ", patches_.blocks()),
        2 * work_.epilogue.output().count() * channels_ * kTaps * kTaps);
  }

 private:
  struct Corner {
    Expr image, y, x;
  };

  // Some patches, and where their planes are kept.
  struct Block {
    Expr number, begin, end;
    Pointer inputs, products;
  };

  Corner corner_of(const Expr& patch) const {
    const Expr row = patch / work_.patches_across();
    return {row / work_.patches_down(), row % work_.patches_down() * work_.patch_height,
            patch % work_.patches_across() * work_.patch_width};
  }

  // The input under the first tap for the output at `corner`, moved by (y, x). Zeros outside.
  Expr load_input(KernelWriter& k, const Corner& corner, const Expr& y, const Expr& x,
                  const Expr& channel, int64_t lanes) const {
    const Expr row = corner.y + y - work_.pads_before[0];
    const Expr column = corner.x + x - work_.pads_before[1];
    const Pointer at = k.pointer(work_.input) + corner.image * work_.input.strides[0] +
                       row * work_.input.strides[2] + column * work_.input.strides[3] + channel;
    return at.load_if(is_inside(row, work_.input.dims[2]) & is_inside(column, work_.input.dims[3]),
                      lanes);
  }

  void transform_input(KernelWriter& k, const Expr& patch, const Pointer& to) const {
    const Corner corner = corner_of(patch);
    k.vector_loop(channels_, lanes_, [&](const Expr& channel, int64_t lanes) {
      transform_grid(
          down_.points(), across_.points(),
          [&](int64_t y, int64_t x) { return load_input(k, corner, y, x, channel, lanes); },
          [&](const Cells& cells) { return down_.of_input(cells); },
          [&](const Cells& cells) { return across_.of_input(cells); },
          [&](int64_t y, int64_t x, const Expr& value) {
            (to + (y * across_.points() + x) * input_plane_ + channel).store(value);
          });
    });
  }

  void compute_panel(KernelWriter& k, const Block& block, const Span& filters) const {
    const int64_t weight_plane = channels_ * pitch_;
    const Pointer weights = k.pointer(work_.weights) + filters.number * (planes_ * weight_plane);
    k.loop(planes_, [&](const Expr& plane) {
      const Pointer panel = weights + plane * weight_plane;
      patches_.each_tile(k, block.number, [&](const Span& patches) {
        const Expr row = patches.first - block.begin;
        Tile tile(k, widening_multiplier(DType::f32, DType::f32),
                  {patches.count, filters.count, work_.tile.lanes});
        tile.multiply(rows_from(block.inputs + plane * input_plane_ + row * channels_,
                                patches.count, channels_),
                      {panel}, {{channels_, 1, pitch_}},
                      Lookahead::of(panel + weight_plane, patches_, block.number, patches));
        const Pointer to = block.products + plane * product_plane_ + row * pitch_;
        tile.for_each([&](int64_t i, int64_t column, const Expr& sums) {
          (to + i * pitch_ + column).store(sums);
        });
      });
    });
    k.loop(block.begin, block.end, [&](const Expr& patch) {
      const Corner corner = corner_of(patch);
      k.vector_loop(filters.count, lanes_, [&](const Expr& column, int64_t lanes) {
        transform_output(k, corner, block.products + (patch - block.begin) * pitch_ + column,
                         weights + column, filters.first + column, lanes);
      });
    });
  }

  static Place output_place(const Corner& corner, const Expr& y, const Expr& x, const Expr& filter,
                            int64_t lanes) {
    return {
        {{{0}, corner.image}, {{1}, filter}, {{2}, corner.y + y}, {{3}, corner.x + x}}, 1, lanes};
  }

  void transform_output(KernelWriter& k, const Corner& corner, const Pointer& products,
                        const Pointer& weights, const Expr& filter, int64_t lanes) const {
    const int64_t height = work_.patch_height;
    const int64_t width = work_.patch_width;
    // For the next patch along the row.
    for (int64_t cell = 0; cell < height * width; ++cell) {
      work_.epilogue.prefetch(
          k, output_place(corner, cell / width, width + cell % width, filter, lanes));
    }
    const Pointer patch = k.local(DType::f32, height * width * lanes);
    // Every product reaches a corner of the patch, so their sum is finite only if all are.
    Expr corners = k.constant({DType::f32, lanes}, 0);
    transform_grid(
        down_.points(), across_.points(),
        [&](int64_t y, int64_t x) {
          return (products + (y * across_.points() + x) * product_plane_).load(lanes);
        },
        [&](const Cells& cells) { return down_.to_output(cells); },
        [&](const Cells& cells) { return across_.to_output(cells); },
        [&](int64_t y, int64_t x, const Expr& value) {
          (patch + (y * width + x) * lanes).store(value);
          if (y % (height - 1) == 0 && x % (width - 1) == 0) corners = corners + value;
        });
    k.when(fold_lanes(is_nan(corners * 0), operator|),
           [&] { recompute_directly(k, corner, weights, patch, lanes); });

    const Expr bias = work_.bias ? Place{{{{0}, filter}}, 0, lanes}.load(k, *work_.bias) : Expr();
    const Sizes& output = work_.epilogue.output().dims;
    const Span rows = Tiling(output[2], height, Tiling::Edge::overhang).at(corner.y);
    const Span cells = Tiling(output[3], width, Tiling::Edge::overhang).at(corner.x);
    k.loop(rows.held(), [&](const Expr& y) {
      for (int64_t x = 0; x < width; ++x) {
        k.when(cells.holds(x), [&] {
          const Expr sums = (patch + (y * width + x) * lanes).load(lanes);
          work_.epilogue.store(k, output_place(corner, y, x, filter, lanes),
                               work_.bias ? sums + bias : sums);
        });
      }
    });
  }

  // The transforms turn one infinite input into NaN all over its patch, also where the convolution
  // is finite. Such a patch is done again the plain way, with taps recovered from the planes.
  void recompute_directly(KernelWriter& k, const Corner& corner, const Pointer& weights,
                          const Pointer& patch, int64_t lanes) const {
    k.loop(work_.patch_height * work_.patch_width, [&](const Expr& cell) {
      const Variable sum = k.variable({DType::f32, lanes}, 0);
      k.loop(kTaps * kTaps, [&](const Expr& tap) {
        const Expr y = cell / work_.patch_width + tap / kTaps;
        const Expr x = cell % work_.patch_width + tap % kTaps;
        k.loop(channels_, [&](const Expr& channel) {
          const Expr weight = recover(k, down_, tap / kTaps, [&](const Expr& row) {
            return recover(k, across_, tap % kTaps, [&](const Expr& column) {
              return (weights + ((row * across_.points() + column) * channels_ + channel) * pitch_)
                  .load(lanes);
            });
          });
          sum.set(multiply_add(load_input(k, corner, y, x, channel, 1), weight, sum.get()));
        });
      });
      (patch + cell * lanes).store(sum.get());
    });
  }

  static Expr recover(KernelWriter& k, const WinogradTransform& transform, const Expr& tap,
                      const std::function<Expr(const Expr&)>& at_point) {
    Expr point = 0;
    Expr factor = k.constant({DType::f32, 1}, 0);
    for (int64_t i = 0; i < kTaps; ++i) {
      point = select(equal(tap, i), transform.tap_point(i), point);
      factor = select(equal(tap, i), transform.tap_factor(i), factor);
    }
    const Expr is_middle = equal(tap, 1);
    return (at_point(point) - select(is_middle, at_point(select(is_middle, point + 1, point)), 0)) *
           factor;
  }

  const Winograd& work_;
  WinogradTransform down_;
  WinogradTransform across_;
  int64_t planes_;
  int64_t channels_;
  Tiling patches_;
  Tiling filters_;
  int64_t lanes_;
  int64_t pitch_;
  int64_t block_rows_;
  int64_t input_plane_;
  int64_t product_plane_;
};

}  // namespace

void emit(const Winograd& work, Program& program) {
  WinogradSchedule(work, program.machine().lanes(DType::f32)).emit(program);
}

}  // namespace graft::kernelgen
