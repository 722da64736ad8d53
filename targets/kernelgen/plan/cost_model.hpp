// Sets the schedules' knobs from the shapes and the machine. Estimates are in cycles.
#pragma once

#include <limits>
#include <optional>

#include "kernelgen/plan/kernel_plan.hpp"

namespace graft::kernelgen {

inline double real(int64_t n) { return static_cast<double>(n); }

// Per core, and typical of current processors.
inline constexpr double kL3BytesPerCycle = 12;
inline constexpr double kMemoryBytesPerCycle = 4;

template <class Knobs>
struct Cheapest {
  std::optional<Knobs> knobs;
  double cycles = std::numeric_limits<double>::infinity();

  void consider(const Knobs& other, double other_cycles) {
    if (other_cycles < cycles) *this = {other, other_cycles};
  }
};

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
  bool has_open_rows = false;
  std::optional<TileShape> shared_panels;  // As in `Contraction`.
  bool trims_last_panel = false;

  bool suits(TileShape tile) const {
    return !shared_panels ||
           (tile.columns == shared_panels->columns && tile.lanes == shared_panels->lanes);
  }
};

struct ContractionKnobs {
  TileShape tile;
  int64_t tiles_per_block;  // Of rows, that go through one panel before the next.
  bool streams_weights;     // The next panel is prefetched while one is used.
  std::optional<Staging> staging;
  bool splits_columns = false;
  int64_t splits = 1;  // As in `Product`.
};

// All tiles of vectors of `widest` lanes that fit the registers. They are whole vectors wide, or
// cover all columns.
std::vector<TileShape> possible_tiles(const Machine& machine, const ProductSize& size,
                                      int64_t widest, int64_t most_rows);
double tile_cycles(const Machine& machine, TileShape tile, int64_t depth, DType dtype);
Cheapest<TileShape> cheapest_tile(const Machine& machine, const ProductSize& size);
double product_cycles(const Machine& machine, const ProductSize& size, TileShape tile);
ContractionKnobs choose_contraction(const Machine& machine, const ProductSize& size);
// The blocks of rows, by the same rules, for the sizes of each run.
Size choose_open_blocks(const Machine& machine, const ProductSize& typical, TileShape tile,
                        const Size& batch, const Size& rows, const Size& columns);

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
int64_t choose_window_run(const Machine& machine, const Size& width, int64_t taps,
                          int64_t group_width);

}  // namespace graft::kernelgen
