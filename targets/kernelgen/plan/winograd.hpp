// Winograd's algorithm for convolutions: where it applies, and its weights.
#pragma once

#include "kernelgen/plan/contractions.hpp"
#include "kernelgen/plan/winograd_cost.hpp"

namespace graft::kernelgen {

bool suits_winograd(const Plan& plan, const Window& window, const Tensor& weights);

// `size` is the one that the knobs were chosen for.
void plan_winograd(Plan& plan, const Convolution& convolution, const WinogradSize& size,
                   const WinogradKnobs& modelled);

}  // namespace graft::kernelgen
