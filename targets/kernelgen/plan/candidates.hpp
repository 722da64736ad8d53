// The ways to compute a convolution, and which of them suits the sizes of a run.
#pragma once

#include "kernelgen/plan/contractions.hpp"
#include "kernelgen/plan/winograd_cost.hpp"

namespace graft::kernelgen {

struct ConvolutionCandidate {
  std::optional<WinogradKnobs> winograd;  // Or else it is direct.
  WinogradSize size{};                    // That the knobs are for.
  Size cycles;                            // An estimate.
  bool has_regions = false;               // Each with only the taps that reach the image.
  Size is_possible = 1;                   // Where it is 0, the last candidate runs in its place.

  std::string label() const;
};

// Of a line or an image.
struct ConvolutionShape {
  Sizes input;
  Sizes output;
  Window window;
  int64_t groups;
  bool suits_winograd;
  bool suits_regions;
};

// For fixed sizes, those that are worth measuring, the cheapest first. For open ones, the few that
// are worth their weights.
std::vector<ConvolutionCandidate> candidates(const Machine& machine, const ConvolutionShape& shape);

// 1 where that candidate is the cheapest, which is true of exactly one; otherwise 0.
Size is_cheapest(const std::vector<ConvolutionCandidate>& all, size_t index);

}  // namespace graft::kernelgen
