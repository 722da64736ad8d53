// kernelgen's entry: turns a partition into fused kernels.
#pragma once

#include "graft/codegen.hpp"
#include "graft/tuning.hpp"
#include "kernelgen/program/program.hpp"

namespace graft::kernelgen {

// Claims what `lower` takes: every core op, and the composites that gain from it.
// `object` may give a reason of the backend's own to decline a node.
using Objection = std::function<std::optional<std::string>(Node)>;
void claim_nodes(Offer& offer, const Machine& machine, int opt_level, const Objection& object = {});

// Adds the partition's kernels to `program`, and plans its memory. `has_poor_knobs` stands for the
// config key kernelgen.poor_knobs.
void lower(const Graph& partition, Program& program, Tuning tuning = Tuning(),
           bool has_poor_knobs = false);

}  // namespace graft::kernelgen
