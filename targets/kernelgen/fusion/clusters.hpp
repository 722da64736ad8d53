// Finds the neighbouring groups that one kernel can compute.
#pragma once

#include <optional>

#include "kernelgen/fusion/grouping.hpp"

namespace graft::kernelgen {

struct Cluster {
  Group last;
  // Only `last` reads its result. It is either a convolution that a window follows, or a scale for
  // each channel that a pointwise convolution follows, as in squeeze-and-excite.
  std::optional<Group> first;
  Size pays = 0;  // 1 where they are faster as one, and 0 where apart.
};

// Each cluster comes after those that it reads from.
std::vector<Cluster> form_clusters(std::vector<Group> groups, const Machine& machine,
                                   bool may_approximate);

bool is_convolution(Node node);
// Whether it is a depthwise convolution, or one of groups so narrow that a vector holds several.
bool is_sliding(Node node, const Machine& machine);
// Whether it has the note of the pass mark-exact-convolutions.
bool is_exact(Node conv);
// Which operand of a `mul` is the scale for each channel, if any is.
std::optional<size_t> channel_scale_of(Node mul);

}  // namespace graft::kernelgen
