// What the processor that runs this process can do.
#pragma once

#include "cpu/plan.hpp"
#include "graft/runtime.hpp"

namespace graft::cpu {

// Throws `unsupported`, naming what is missing.
void require_processor_for(const Plan& plan);

// The most fp32 GFLOP/s that a team reaches with the widest multiply-adds.
double measure_peak_gflops(const Threads& threads);

}  // namespace graft::cpu
