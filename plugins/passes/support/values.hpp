// Small questions about values and shapes that several passes ask.
#pragma once

#include <algorithm>
#include <optional>

#include "graft/cxx/graph.hpp"

namespace graft::passes {

inline bool is_among(Node node, std::initializer_list<std::string_view> ops) {
  return std::ranges::any_of(ops, [&](std::string_view op) { return node.is(op); });
}

Shape without_units(Shape shape);
// Of the extents from axis `begin` up to `end`.
Extent product(const Shape& shape, int64_t begin, int64_t end);
// The elements that one step along `axis` skips.
Extent stride_of(const Shape& shape, int64_t axis);

// The number that fills a constant, if all its elements have the same bits and there are any.
std::optional<double> uniform_value(Value value);

// A constant's elements in the shape `dims`, if its own differs from that by leading 1s at most.
// Otherwise false.
Value constant_shaped(Graph& graph, Value constant, const Dims& dims);

Dims identity_permutation(int64_t rank);
// A transpose of `x`, merged with the one that makes `x` if there is one.
Value transposed(Graph& graph, Value x, Dims perm);

}  // namespace graft::passes
