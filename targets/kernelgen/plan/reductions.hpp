// Plans the kernels that reduce along lines. Each takes its work without knobs, in any layout.
#pragma once

#include "kernelgen/plan/plan.hpp"

namespace graft::kernelgen {

void plan_reduce(Plan& plan, Reduce work);
void plan_softmax(Plan& plan, Softmax work);
void plan_norm(Plan& plan, Norm work);
void plan_attention(Plan& plan, Attention work);

}  // namespace graft::kernelgen
