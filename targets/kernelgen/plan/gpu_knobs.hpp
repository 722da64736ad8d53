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

// The workers, a power of two, that share out the `steps` of each of some tiles of that many bytes.
int64_t choose_splits(const Machine& machine, int64_t tiles, int64_t steps, int64_t tile_bytes);

int64_t choose_gpu_window_run(int64_t width);

// How a window with a producer is cut into tasks, each of one panel of channels.
struct SharedStrips {
  TileShape tile;
  int64_t count;
  int64_t workers;
};
SharedStrips choose_shared_strips(const Machine& machine, const Sliding& work);

// Whether a team has room for the queries and the sums of heads so wide.
bool suits_attention_team(const Machine& machine, int64_t width);
AttentionTeam choose_attention_team(const Machine& machine, int64_t heads,
                                    const AttentionSize& size);

// Of a kernel that fills the device, with its launch.
double gpu_kernel_cycles(const Machine& machine, double multiply_adds, double bytes);

// The workers, a power of two, that share each of `lines` reductions of `extent` elements.
int64_t choose_line_workers(const Machine& machine, int64_t lines, int64_t extent);

// The same for `vectors` reductions whose lanes lie across the `extent`.
int64_t choose_column_workers(const Machine& machine, int64_t vectors, int64_t extent);

}  // namespace graft::kernelgen
