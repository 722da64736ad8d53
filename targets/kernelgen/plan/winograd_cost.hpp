// The cost model of Winograd's algorithm: its patches, their knobs, and their cycles.
#pragma once

#include "kernelgen/plan/cost_model.hpp"

namespace graft::kernelgen {

struct WinogradPatch {
  WinogradForm down;
  WinogradForm across;
  int64_t points_across;
  int64_t planes;

  std::string name() const { return shape_name({down.outputs, across.outputs}); }
};

struct WinogradSize {
  struct Axis {
    int64_t extent;  // Of the output.
    int64_t taps;
    int64_t stride;
    int64_t dilation;
  };

  int64_t images;
  Axis down;
  Axis across;
  int64_t groups;
  int64_t channels;  // Of a group.
  int64_t filters;   // Likewise.

  int64_t taps() const { return down.taps * across.taps; }
  int64_t pixels() const { return images * down.extent * across.extent; }
  int64_t patches(const WinogradPatch& patch) const {
    return images * round_up(down.extent, patch.down.outputs * down.dilation) / patch.down.outputs *
           (round_up(across.extent, patch.across.outputs * across.dilation) / patch.across.outputs);
  }
};

struct WinogradKnobs {
  WinogradPatch patch;
  TileShape tile;  // Its rows are patches.
  int64_t blocks;  // That the patches are split into.
  // That the filters are split into, for threads. Each part transforms its block's input anew,
  // which is cheaper than fetching it from another core's cache.
  int64_t filter_parts;
  std::optional<int64_t> chunk;  // As in `Winograd`.
};

// Those that save products, the smallest first.
std::vector<WinogradPatch> patches_for(const WinogradSize& size);
// The numbers of channels whose filters may be transformed at once as a kernel runs. They rise.
Dims chunks_for(const WinogradSize& size);
// Whether that tile can transform its filters in registers.
bool suits_taps(const Machine& machine, const WinogradSize& size, const WinogradPatch& patch,
                TileShape tile);

double winograd_cycles(const Machine& machine, const WinogradSize& size,
                       const WinogradKnobs& knobs);
// Nothing if no tile suits.
std::optional<WinogradKnobs> choose_winograd(const Machine& machine, const WinogradSize& size,
                                             const WinogradPatch& patch, bool keeps_taps);
// Of the direct convolution with that many taps, less the margin by which Winograd's has to win.
double direct_cycles(const Machine& machine, const WinogradSize& size, double taps);

// On a GPU, where the transforms and the products are three kernels: the most patches whose planes
// fit a buffer, which is 0 if the patch does not suit; their cycles; and the direct convolution's.
int64_t most_patches(const Machine& machine, const WinogradSize& size, const WinogradPatch& patch);
double gpu_winograd_cycles(const Machine& machine, const WinogradSize& size,
                           const WinogradPatch& patch);
double gpu_direct_cycles(const Machine& machine, const WinogradSize& size);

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

}  // namespace graft::kernelgen
