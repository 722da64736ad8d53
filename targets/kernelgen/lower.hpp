// kernelgen's entry: turns a partition into fused kernels.
#pragma once

#include "graft/codegen.hpp"
#include "kernelgen/program/program.hpp"

namespace graft::kernelgen {

// Claims what `lower` takes: every core op, and the composites that gain from it.
void claim_nodes(Offer& offer, const Machine& machine, int opt_level);

// Adds the partition's kernels to `program`, and plans its memory.
void lower(const Graph& partition, Program& program);

}  // namespace graft::kernelgen
