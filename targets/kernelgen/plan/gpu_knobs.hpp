// Sets the knobs for GPUs. Their rule is: enough threads first, then the most reuse in each.
#pragma once

#include "kernelgen/plan/cost_model.hpp"

namespace graft::kernelgen {

// Enough to hide the latency of memory.
inline constexpr int64_t kThreadsPerComputeUnit = 512;

ContractionKnobs choose_gpu_contraction(const Machine& machine, const ProductSize& size);

// What a group needs for a staged tile: its workers, and its elements of shared memory.
int64_t staged_workers(TileShape tile, const Staging& staging);
int64_t staged_elements(TileShape tile, const Staging& staging);
bool fits_group(const Machine& machine, TileShape tile, const Staging& staging);

int64_t choose_gpu_window_run(int64_t width);

// The workers, a power of two, that share each of `lines` reductions of `extent` elements.
int64_t choose_line_workers(const Machine& machine, int64_t lines, int64_t extent);

// The same for `vectors` reductions whose lanes lie across the `extent`.
int64_t choose_column_workers(const Machine& machine, int64_t vectors, int64_t extent);

}  // namespace graft::kernelgen
