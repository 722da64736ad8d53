// The rules of simplify. Each gives the same numbers, NaN, infinities and the sign of zero
// included.
#pragma once

#include <string_view>
#include <vector>

#include "graft/cxx/graph.hpp"

namespace graft::passes {

struct Rule {
  std::vector<std::string_view> ops;
  // What to put in the place of the node's output. False, with no node added, to leave it.
  Value (*rewrite)(Graph& graph, Node node);
  // Whether the rule drops the rounding of a 16-bit float, which only level 3 may.
  bool drops_half_rounding = false;
};

std::vector<Rule> algebra_rules();
std::vector<Rule> view_rules();
std::vector<Rule> layer_rules();

// These add no node if `x` has that shape.
Value reshaped(Graph& graph, Value x, const Shape& shape);
Value broadcast_to(Graph& graph, Value x, const Shape& shape);

}  // namespace graft::passes
