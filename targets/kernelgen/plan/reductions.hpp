// Plans the kernels that reduce along lines. Each takes its work without knobs, in any layout.
#pragma once

#include "kernelgen/plan/plan.hpp"

namespace graft::kernelgen {

// Whether the reduction that reads `terms` had better compute them, in that order.
bool may_fold(const Plan& plan, Value terms, const Axes& layout);

void plan_reduce(Plan& plan, Reduce work);
void plan_extremes(Plan& plan, const Tensor& x, const Tensor& output);
void plan_softmax(Plan& plan, Softmax work);
void plan_norm(Plan& plan, Norm work);
void plan_attention(Plan& plan, Attention work);

}  // namespace graft::kernelgen
