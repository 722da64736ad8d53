// Cuts a convolution's output into regions, in each of which the same taps reach the image. With a
// wide dilation, most taps of most outputs meet only padding.
#pragma once

#include "kernelgen/plan/products.hpp"

namespace graft::kernelgen {

// One entry for each spatial axis.
struct Region {
  std::vector<Range> cells;
  std::vector<Range> taps;
};

// The largest first. None if the sizes are open, or if that would take too many kernels.
std::vector<Region> regions_of(const Window& window, const Sizes& input, const Sizes& output);

}  // namespace graft::kernelgen
