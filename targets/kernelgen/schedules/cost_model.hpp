// Sets the schedules' knobs from the shapes and the machine. Estimates are in cycles.
#pragma once

#include <optional>

#include "kernelgen/machine.hpp"
#include "kernelgen/schedules/tile.hpp"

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
};

// The workers of a task share its tile, and bring both operands through shared memory.
struct Staging {
  int64_t rows;     // Of each worker's part of the tile. They divide the tile's.
  int64_t vectors;  // Likewise.
  int64_t depth;    // Of each worker's part of a staged slice.
  int64_t splits;   // Workers that have the same part of the tile, and share out its depth.
};

struct ContractionKnobs {
  TileShape tile;
  int64_t tiles_per_block;  // Of rows, that go through one panel before the next.
  bool streams_weights;     // The next panel is prefetched while one is used.
  std::optional<Staging> staging;
};

double product_cycles(const Machine& machine, const ProductSize& size, TileShape tile);
ContractionKnobs choose_contraction(const Machine& machine, const ProductSize& size);

struct WinogradSize {
  int64_t images;
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t filters;
};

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
// Nothing if the direct convolution is faster.
std::optional<WinogradKnobs> choose_winograd(const Machine& machine, const WinogradSize& size);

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
int64_t choose_strips(const Machine& machine, int64_t images, int64_t rows, int64_t panels);

// Elements from one row of a temporary to the next, for rows of `extent`.
int64_t choose_row_pitch(int64_t extent, DType dtype);

// Output cells along a row that a depthwise convolution or a pool holds in registers.
int64_t choose_window_run(const Machine& machine, int64_t width, int64_t taps);

}  // namespace graft::kernelgen
