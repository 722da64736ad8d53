// The output is cut into patches. Each patch of input is transformed into one value on each of 16
// to 36 planes; each plane is a product of patches by channels with channels by filters; and the
// planes are transformed back into a patch of output.
#include "kernelgen/schedules/winograd.hpp"

#include <algorithm>
#include <cmath>

#include "kernelgen/schedules/knobs.hpp"
#include "kernelgen/schedules/map.hpp"
#include "kernelgen/schedules/tile.hpp"
#include "kernelgen/schedules/winograd_transform.hpp"

namespace graft::kernelgen {
namespace {

constexpr int64_t kTaps = 3;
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
  WinogradSchedule(Program& program, const Convolution& work, const WinogradSize& size,
                   const WinogradKnobs& knobs)
      : program_(program),
        work_(work),
        size_(size),
        knobs_(knobs),
        input_(contiguous_along(program, work.input, 1)),
        down_(knobs.patch_height),
        across_(knobs.patch_width),
        planes_(down_.points() * across_.points()),
        height_(work.epilogue.output().dims[2]),
        width_(work.epilogue.output().dims[3]),
        patches_down_(ceil_div(height_, knobs.patch_height)),
        patches_across_(ceil_div(width_, knobs.patch_width)),
        patches_(work.input.dims[0] * patches_down_ * patches_across_),
        tiles_(ceil_div(patches_, knobs.tile.rows)),
        block_rows_(ceil_div(modelled_tiles(), knobs.blocks) * knobs.tile.rows),
        blocks_(tiles_.is_fixed() ? knobs.blocks : ceil_div(tiles_, block_rows_ / knobs.tile.rows)),
        panels_(ceil_div(size.filters, knobs.tile.columns)),
        lanes_(program.machine().lanes(DType::f32)),
        pitch_(knobs.tile.pitch()),
        input_plane_(block_rows_ * size.channels + kPlanePadding),
        product_plane_(block_rows_ * pitch_ + kPlanePadding),
        weights_(transformed_weights()) {}

  void emit() const {
    const std::string name =
        concat("winograd ", shape_name({knobs_.patch_height, knobs_.patch_width}), " ",
               shape_name({patches_, size_.filters, size_.channels}), " tile ",
               shape_name({knobs_.tile.rows, knobs_.tile.columns}), " blocks ", blocks_);
    const int64_t panel_cost = planes_ * block_rows_ * size_.channels * ceil_div(pitch_, lanes_);
    KernelWriter k(program_);
    const Pointer products = k.scratch(DType::f32, planes_ * product_plane_);
    const Pointer inputs = k.scratch(DType::f32, planes_ * input_plane_);
    const Size parts = blocks_.is_fixed()
                           ? knobs_.filter_parts
                           : smaller(ceil_div(k.machine().threads, blocks_), panels_);
    k.parallel(blocks_ * parts, panels_ * panel_cost / parts, [&](const Expr& item) {
      const Expr block = item / parts;
      const Expr first = first_patch(block);
      k.loop(first, first_patch(block + 1), [&](const Expr& patch) {
        transform_input(k, patch, inputs + (patch - first) * size_.channels);
      });
      k.loop(item % parts * panels_ / parts, (item % parts + 1) * panels_ / parts,
             [&](const Expr& panel) { compute_panel(k, block, panel, inputs, products); });
    });
    k.launch(name, work_.flops());
  }

 private:
  struct Corner {
    Expr image, y, x;
  };

  int64_t modelled_tiles() const {
    return ceil_div(size_.images * ceil_div(size_.height, knobs_.patch_height) *
                        ceil_div(size_.width, knobs_.patch_width),
                    knobs_.tile.rows);
  }

  Expr first_tile(const Expr& block) const { return block * tiles_ / blocks_; }
  Expr first_patch(const Expr& block) const { return first_tile(block) * knobs_.tile.rows; }

  Corner corner_of(const Expr& patch) const {
    return {patch / (patches_down_ * patches_across_),
            patch / patches_across_ % patches_down_ * knobs_.patch_height,
            patch % patches_across_ * knobs_.patch_width};
  }

  // The input under the first tap for the output at `corner`, moved by (y, x). Zeros outside.
  Expr load_input(KernelWriter& k, const Corner& corner, const Expr& y, const Expr& x,
                  const Expr& channel, int64_t lanes) const {
    const Expr row = corner.y + y - work_.window.pads_before[0];
    const Expr column = corner.x + x - work_.window.pads_before[1];
    const Pointer at = k.pointer(input_) + corner.image * input_.strides[0] +
                       row * input_.strides[2] + column * input_.strides[3] + channel;
    return at.load_if(is_inside(row, input_.dims[2]) & is_inside(column, input_.dims[3]), lanes);
  }

  // [panel, plane, channel, filter in the panel]
  Tensor transformed_weights() const {
    const auto* elements = reinterpret_cast<const float*>(program_.constant_data(work_.weights));
    const auto fill = [elements, strides = numbers_of(work_.weights.strides), down = down_,
                       across = across_, size = size_, width = knobs_.tile.columns, pitch = pitch_,
                       planes = planes_, panels = panels_](std::byte* bytes) {
      for (int64_t panel = 0; panel < panels; ++panel) {
        const float* filters =
            elements + std::min(panel * width, size.filters - width) * strides[0];
        for (int64_t channel = 0; channel < size.channels; ++channel) {
          float* out =
              reinterpret_cast<float*>(bytes) + (panel * planes * size.channels + channel) * pitch;
          for (int64_t filter = 0; filter < width; ++filter) {
            transform_filter(down, across, filters + filter * strides[0] + channel * strides[1],
                             strides, out + filter, size.channels * pitch);
          }
        }
      }
    };
    return program_.add_weights(DType::f32, {panels_, planes_, size_.channels, pitch_}, fill);
  }

  static void transform_filter(const WinogradTransform& down, const WinogradTransform& across,
                               const float* taps, const Dims& strides, float* out,
                               int64_t plane_stride) {
    for (int64_t y = 0; y < down.points(); ++y) {
      std::array<double, kTaps> row{};
      for (int64_t i = 0; i < kTaps; ++i) {
        for (int64_t j = 0; j < kTaps; ++j)
          row[j] += down.filter_row(y)[i] * taps[i * strides[2] + j * strides[3]];
      }
      for (int64_t x = 0; x < across.points(); ++x) {
        const auto& g = across.filter_row(x);
        out[(y * across.points() + x) * plane_stride] =
            static_cast<float>(g[0] * row[0] + g[1] * row[1] + g[2] * row[2]);
      }
    }
  }

  // The patches that fill up the last tile repeat the last real one.
  void transform_input(KernelWriter& k, const Expr& patch, const Pointer& to) const {
    const Corner corner = corner_of(at_most(patch, patches_ - 1));
    k.vector_loop(size_.channels, lanes_, [&](const Expr& channel, int64_t lanes) {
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

  void compute_panel(KernelWriter& k, const Expr& block, const Expr& panel, const Pointer& inputs,
                     const Pointer& products) const {
    const TileShape shape = knobs_.tile;
    const int64_t weight_plane = size_.channels * pitch_;
    const Pointer weights = k.pointer(weights_) + panel * (planes_ * weight_plane);
    k.loop(planes_, [&](const Expr& plane) {
      k.loop(first_tile(block + 1) - first_tile(block), [&](const Expr& number) {
        const Expr row = number * shape.rows;
        const Lookahead next{weights + (plane + 1) * weight_plane, number,
                             modelled_tiles() / knobs_.blocks};
        Tile tile(k, DType::f32, shape);
        tile.multiply(rows_from(inputs + plane * input_plane_ + row * size_.channels, shape.rows,
                                size_.channels),
                      {{size_.channels, 1}}, weights + plane * weight_plane, &next);
        const Pointer to = products + plane * product_plane_ + row * pitch_;
        tile.for_each([&](int64_t i, int64_t column, const Expr& sums) {
          (to + i * pitch_ + column).store(sums);
        });
      });
    });
    const Expr first = first_patch(block);
    const Expr first_filter = overlapped_start(panel, shape.columns, size_.filters);
    k.loop(first, at_most(first_patch(block + 1), patches_), [&](const Expr& patch) {
      const Corner corner = corner_of(patch);
      k.vector_loop(shape.columns, lanes_, [&](const Expr& column, int64_t lanes) {
        transform_output(k, corner, products + (patch - first) * pitch_ + column, weights + column,
                         first_filter + column, lanes);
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
    const int64_t height = knobs_.patch_height;
    const int64_t width = knobs_.patch_width;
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

    const int64_t always_inside = width_.is_fixed() ? (width_.number() - 1) % width : 0;
    const Expr bias = work_.bias ? Place{{{{0}, filter}}, 0, lanes}.load(k, *work_.bias) : Expr();
    k.loop(height_ % height == 0 ? height : at_most(Expr(height_) - corner.y, height),
           [&](const Expr& y) {
             for (int64_t x = 0; x < width; ++x) {
               k.when(x <= always_inside ? Expr(1) : corner.x + x < width_, [&] {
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
    k.loop(knobs_.patch_height * knobs_.patch_width, [&](const Expr& cell) {
      const Variable sum = k.variable({DType::f32, lanes}, 0);
      k.loop(kTaps * kTaps, [&](const Expr& tap) {
        const Expr y = cell / knobs_.patch_width + tap / kTaps;
        const Expr x = cell % knobs_.patch_width + tap % kTaps;
        k.loop(size_.channels, [&](const Expr& channel) {
          const Expr weight = recover(k, down_, tap / kTaps, [&](const Expr& row) {
            return recover(k, across_, tap % kTaps, [&](const Expr& column) {
              return (weights +
                      ((row * across_.points() + column) * size_.channels + channel) * pitch_)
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

  Program& program_;
  const Convolution& work_;
  WinogradSize size_;  // With typical values for what is open.
  WinogradKnobs knobs_;
  Tensor input_;
  WinogradTransform down_;
  WinogradTransform across_;
  int64_t planes_;
  Size height_;
  Size width_;
  Size patches_down_;
  Size patches_across_;
  Size patches_;
  Size tiles_;
  int64_t block_rows_;
  Size blocks_;
  int64_t panels_;
  int64_t lanes_;
  int64_t pitch_;
  int64_t input_plane_;
  int64_t product_plane_;
  Tensor weights_;
};

// Also rules out weights so large that their transform would overflow.
bool has_moderate_constants(const Program& program, const Tensor& weights) {
  const auto* elements = reinterpret_cast<const float*>(program.constant_data(weights));
  if (!elements) return false;
  const Dims within_filter = all_offsets(weights.walk({1, 2, 3}));
  return std::ranges::all_of(all_offsets(weights.walk({0})), [&](int64_t filter) {
    return std::ranges::all_of(
        within_filter, [&](int64_t tap) { return std::abs(elements[filter + tap]) < 1e30F; });
  });
}

}  // namespace

bool try_emit_winograd(Program& program, const Convolution& convolution) {
  const Window& window = convolution.window;
  const Dims ones{1, 1};
  // Its blocks need a large cache for each thread, and f16 would lose too much of its weights.
  if (program.machine().is_gpu() || program.machine().stores_halves) return false;
  if (!program.may_approximate() || convolution.input.dtype != DType::f32 ||
      convolution.groups != 1 || convolution.input.count() == 0 ||
      window.taps != Dims{kTaps, kTaps} || window.strides != ones || window.dilations != ones) {
    return false;
  }
  const Sizes& output = convolution.epilogue.output().dims;
  // A small batch is where a poor choice costs most.
  const WinogradSize size{std::max<int64_t>(1, output[0].lowest()), output[2].typical(),
                          output[3].typical(), convolution.input.dims[1].number(),
                          output[1].number()};
  const std::optional<WinogradKnobs> knobs = choose_winograd(program.machine(), size);
  if (!knobs || !has_moderate_constants(program, convolution.weights)) return false;
  WinogradSchedule(program, convolution, size, tuned(program, size, *knobs)).emit();
  return true;
}

}  // namespace graft::kernelgen
