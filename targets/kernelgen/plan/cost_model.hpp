// Sets the schedules' knobs from the shapes and the machine. Estimates are in cycles.
#pragma once

#include <array>
#include <optional>

#include "kernelgen/plan/kernel_plan.hpp"

namespace graft::kernelgen {

inline double real(int64_t n) { return static_cast<double>(n); }

struct ProductSize {
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  DType dtype = DType::f32;
  // Rows are evenly spaced in runs of this many, or 0 if all are. A tile across two runs has to
  // work out each row's address.
  int64_t row_run = 0;
  bool has_open_columns = false;
  SpareRegisters registers;
};

struct ContractionKnobs {
  TileShape tile;
  int64_t tiles_per_block;  // Of rows, that go through one panel before the next.
  bool streams_weights;     // The next panel is prefetched while one is used.
  std::optional<Staging> staging;
};

double product_cycles(const Machine& machine, const ProductSize& size, TileShape tile);
ContractionKnobs choose_contraction(const Machine& machine, const ProductSize& size);
// The blocks of rows, by the same rules, for the sizes of each run.
Size choose_open_blocks(const Machine& machine, const ProductSize& typical, TileShape tile,
                        const Size& batch, const Size& rows, const Size& columns);

struct WinogradSize {
  int64_t images;
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t filters;

  int64_t patches(int64_t patch_height, int64_t patch_width) const {
    return images * ceil_div(height, patch_height) * ceil_div(width, patch_width);
  }
};

// Heights and widths.
inline constexpr std::array<std::pair<int64_t, int64_t>, 3> kWinogradPatches{
    {{2, 2}, {2, 4}, {4, 4}}};

struct WinogradKnobs {
  int64_t patch_height;  // Of outputs: 2 or 4.
  int64_t patch_width;
  TileShape tile;  // Its rows are patches.
  int64_t blocks;  // That the patches are split into.
  // That the filters are split into, for threads. Each part transforms its block's input anew,
  // which is cheaper than fetching it from another core's cache.
  int64_t filter_parts;
};

double winograd_cycles(const Machine& machine, const WinogradSize& size,
                       const WinogradKnobs& knobs);
WinogradKnobs choose_winograd(const Machine& machine, const WinogradSize& size,
                              int64_t patch_height, int64_t patch_width);
// Of the direct convolution with that many taps, less the margin by which Winograd's has to win.
double direct_cycles(const Machine& machine, const WinogradSize& size, int64_t taps);

// The same estimates for any number of rows, as a formula that a run can compute.
struct Rate {
  int64_t row_cycles;
  int64_t weight_cycles;  // To fetch them from memory, which hides much of the arithmetic.

  Size cycles(const Size& rows) const {
    return larger(rows * row_cycles, weight_cycles + rows * (row_cycles / 4));
  }
};

Rate winograd_rate(const Machine& machine, const WinogradSize& size, const WinogradKnobs& knobs);
Rate direct_rate(const Machine& machine, const WinogradSize& size);  // Of one tap.

struct AttentionSize {
  int64_t queries;
  int64_t keys;  // Whole vectors.
  int64_t depth;
  int64_t value_width;
};

// Both products have tiles of the same rows.
struct AttentionKnobs {
  TileShape scores;
  TileShape values;
};

AttentionKnobs choose_attention(const Machine& machine, const AttentionSize& size);

// Into how many strips of rows a window with a producer cuts an image. Each makes its first
// lines anew.
Size choose_strips(const Machine& machine, const Size& images, const Size& rows, int64_t panels);

// Elements from one row of a temporary to the next, for rows of `extent`.
int64_t choose_row_pitch(int64_t extent, DType dtype);

// Output cells along a row that a depthwise convolution or a pool holds in registers.
int64_t choose_window_run(const Machine& machine, const Size& width, int64_t taps);

}  // namespace graft::kernelgen
