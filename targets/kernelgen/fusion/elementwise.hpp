// The graph's elementwise ops as loop IR.
#pragma once

#include <functional>
#include <vector>

#include "graft/cxx/node.hpp"
#include "kernelgen/fusion/vector_math.hpp"

namespace graft::kernelgen {

struct ElementFunction {
  std::function<Expr(const std::vector<Expr>&)> apply;
  int64_t cost = 1;  // Roughly, in vector instructions.
};

bool is_elementwise(Node node);
// Those of which it reads one element for each of its own: all but a table.
std::vector<Value> element_operands(Node node);
ElementFunction element_function(Node node, VectorMath math);

// A dequantize of a quantize's result with the same zero point need not go through integers.
bool undoes_quantize(Node node);
// Of that pair. It takes the operands of `quantize`, and the other's scale.
ElementFunction round_trip_function(Node quantize);

// With NaN if either operand is.
Expr minimum(const Expr& a, const Expr& b);
Expr maximum(const Expr& a, const Expr& b);

// An i64 in [0, extent), counting a negative index from the end. Outside of that range the run
// fails, and the result is 0.
Expr wrap_index(const Expr& index, const Size& extent);

}  // namespace graft::kernelgen
