// What the passes over quantised graphs ask of 8-bit values.
#pragma once

#include "graft/cxx/graph.hpp"

namespace graft::passes {

inline bool holds_bytes(Value value) {
  return value.dtype() == DType::u8 || value.dtype() == DType::i8;
}

// Whether it has one element, whatever its rank.
bool is_single(Value value);
// Whether it is made of nothing but views of a constant.
bool is_fixed_view(Value value);

// The `dequantize` that makes `value` of 8-bit integers, or false.
Node dequantize_of(Value value);

// The same bytes with the other signedness and the top bit turned: u8 `x` is i8 `x - 128`.
Value flipped(Graph& graph, Value x);
// What `x` was flipped from, or false.
Value unflipped(Value x);

// Adds a node, or its result if all operands are constants.
Value add_folded(Graph& graph, std::string_view op, const std::vector<Value>& operands,
                 const Attributes& attributes = {});
Value converted(Graph& graph, Value x, DType to);

// A parameter that broadcasts to the operand of a transpose, made to broadcast to its result.
Value transposed_parameter(Graph& graph, Value parameter, const Dims& perm);

// Whether an operand's scale or zero point is the same for all terms of each of a layer's sums.
bool is_even_in_sums(Node layer, size_t operand, Value parameter);

}  // namespace graft::passes
