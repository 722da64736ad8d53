// kernelgen's entry: turns a partition into fused kernels.
#pragma once

#include <optional>
#include <string>

#include "graft/cxx/graph.hpp"
#include "kernelgen/program/program.hpp"

namespace graft::kernelgen {

// Why `lower` cannot take the node. It takes every core op, and the composites that gain from it.
std::optional<std::string> reason_to_decline(Node node, int opt_level);

// Adds the partition's kernels to `program`, and plans its memory.
void lower(const Graph& partition, Program& program);

}  // namespace graft::kernelgen
