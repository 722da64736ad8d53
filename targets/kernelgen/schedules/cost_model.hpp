// Sets the schedules' knobs from the shapes and the machine. Estimates are in cycles.
#pragma once

#include <optional>

#include "kernelgen/machine.hpp"
#include "kernelgen/schedules/tile.hpp"

namespace graft::kernelgen {

struct ProductSize {
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  DType dtype = DType::f32;
  // Whether a tile's rows are evenly spaced, so that they need no address register each.
  bool has_regular_rows = true;
};

struct ContractionKnobs {
  TileShape tile;
  int64_t tiles_per_block;  // Of rows, that go through one panel before the next.
  bool prefetches;
};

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
  // Whether the input is transformed by a kernel of its own, so that threads can split the filters.
  bool shares_input;
};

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
  int64_t rows;
  int64_t key_columns;  // Whole vectors.
  int64_t value_columns;
};

AttentionKnobs choose_attention(const Machine& machine, const AttentionSize& size);

// Output cells along a row that a depthwise convolution or a pool holds in registers.
int64_t choose_window_run(const Machine& machine, int64_t width, int64_t taps);

}  // namespace graft::kernelgen
