// kernelgen's entry: decides which kernels compute a partition.
#pragma once

#include "graft/codegen.hpp"
#include "graft/tuning.hpp"
#include "kernelgen/plan/plan.hpp"

namespace graft::kernelgen {

// Claims what `plan_partition` takes: every core op, and the composites that gain from it.
// `object` may give a reason of the backend's own to decline a node.
using Objection = std::function<std::optional<std::string>(Node)>;
void claim_nodes(Offer& offer, const Machine& machine, int opt_level, const Objection& object = {});

// The plan borrows the graph's constants, and needs nothing else of it.
Plan plan_partition(const Graph& partition, Machine machine, Tuning tuning, const Context& context);

}  // namespace graft::kernelgen
