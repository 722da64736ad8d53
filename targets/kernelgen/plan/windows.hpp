// Plans depthwise convolutions and pools.
#pragma once

#include "kernelgen/plan/contractions.hpp"

namespace graft::kernelgen {

// `work` has its tensors and its window as the graph does, and no knobs yet. A producer is a 2-D
// convolution in one group.
Sliding plan_sliding(Plan& plan, Sliding work, const std::optional<Contraction>& producer);

// Whether vectors had better go along the input's rows than along its channels.
bool suits_planes(const Plan& plan, const Sliding& work);
void plan_planes(Plan& plan, const Sliding& work);

}  // namespace graft::kernelgen
