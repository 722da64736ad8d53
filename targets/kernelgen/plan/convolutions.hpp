// Plans the graph's convolutions and pools, alone and in clusters.
#pragma once

#include "kernelgen/fusion/clusters.hpp"
#include "kernelgen/plan/storage.hpp"

namespace graft::kernelgen {

void plan_conv(Plan& plan, Storage& storage, const Group& group);
void plan_conv_transpose(Plan& plan, Storage& storage, const Group& group);
void plan_pool(Plan& plan, Storage& storage, const Group& group);

// Whether its first group is better off with a kernel of its own at any size.
bool has_better_first(const Plan& plan, Storage& storage, const Cluster& cluster);
void plan_fused(Plan& plan, Storage& storage, const Cluster& cluster);

bool is_global_pool(Node node);

}  // namespace graft::kernelgen
