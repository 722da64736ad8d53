// Sets the knobs for GPUs. Their rule is: enough threads first, then the most reuse in each.
#pragma once

#include "kernelgen/schedules/cost_model.hpp"

namespace graft::kernelgen {

ContractionKnobs choose_gpu_contraction(const Machine& machine, const ProductSize& size);

int64_t choose_gpu_window_run(int64_t width);

// The workers, a power of two, that share each of `lines` reductions of `extent` elements.
int64_t choose_line_workers(const Machine& machine, int64_t lines, int64_t extent);

}  // namespace graft::kernelgen
