// What the processor that runs this process can do.
#pragma once

#include "cpu/plan.hpp"
#include "graft/runtime.hpp"

namespace graft::cpu {

// The first that it can run. Throws `unsupported`, naming what it lacks for the last.
size_t choose_plan(std::span<const Plan> plans);

// The most fp32 GFLOP/s that a team reaches with the widest multiply-adds.
double measure_peak_gflops(const Threads& threads);

}  // namespace graft::cpu
