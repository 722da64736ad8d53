// Winograd's algorithm for 3x3 convolutions: where it applies, and its transformed weights.
#pragma once

#include "kernelgen/plan/contractions.hpp"

namespace graft::kernelgen {

bool suits_winograd(const Plan& plan, const Window& window, int64_t groups, const Tensor& weights);

// `size` is the one that the knobs were chosen for.
void plan_winograd(Plan& plan, const Convolution& convolution, const WinogradSize& size,
                   const WinogradKnobs& modelled);

}  // namespace graft::kernelgen
