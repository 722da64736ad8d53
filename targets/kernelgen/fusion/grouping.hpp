// Decides which nodes share a kernel.
#pragma once

#include <string>
#include <vector>

#include "graft/cxx/graph.hpp"
#include "kernelgen/ir/size.hpp"

namespace graft::kernelgen {

inline Sizes sizes_of(Value value) { return sizes_of(value.shape()); }
inline Size count_of(Value value) { return product(sizes_of(value)); }

// An optional leading node of any op, and elementwise nodes. Only the last node's result is stored.
struct Group {
  Node leader;
  std::vector<Node> elementwise;  // Each after those that it reads from.
  std::vector<Node> gathers;      // Beside one that leads.

  Value result() const { return (elementwise.empty() ? leader : elementwise.back()).output(); }
  // The names of the model's nodes, separated by ", ".
  std::string sources() const;
};

// Each group comes after those that it reads from. Nodes that nothing reads are left out.
std::vector<Group> group_nodes(const Graph& graph, int64_t most_fused_nodes,
                               bool (*takes_epilogue)(Node));

}  // namespace graft::kernelgen
