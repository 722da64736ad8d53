// The ways to compute a convolution, and which of them suits the sizes of a run.
#pragma once

#include "kernelgen/plan/contractions.hpp"

namespace graft::kernelgen {

struct ConvolutionCandidate {
  std::optional<WinogradKnobs> winograd;  // Or else it is direct.
  WinogradSize size{};                    // That the knobs are for.
  Size cycles;                            // An estimate.
};

struct ConvolutionShape {
  Sizes input;
  Sizes output;
  Window window;
};

// For fixed sizes, all of them, the cheapest first. For open ones, the few that are worth their
// weights. The convolution has to suit Winograd's algorithm.
std::vector<ConvolutionCandidate> candidates(const Machine& machine, const ConvolutionShape& shape);

// 1 where that candidate is the cheapest, which is true of exactly one; otherwise 0.
Size is_cheapest(const std::vector<ConvolutionCandidate>& all, size_t index);

}  // namespace graft::kernelgen
