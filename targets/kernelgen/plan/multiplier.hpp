// How a product stores its operands, and the instructions that multiply them. A schedule knows
// nothing else of element types.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernelgen/ir/builder.hpp"

namespace graft::kernelgen {

struct Packing {
  DType stored;
  int64_t depth_group = 1;  // Steps of the sum that lie side by side, and are taken at once.
};

// A tile's sums, by row and by vector.
using Sums = std::vector<std::vector<Variable>>;
// Loads one group of the depth as it is stored: of a row of the left operand, or of a vector of
// the right one's columns.
using Fragment = std::function<Expr(int64_t index)>;

struct Multiplier {
  Packing left;
  Packing right;
  DType sum;
  void (*step)(Sums& sums, const Fragment& left, const Fragment& right);
};

// "f32*bf16", or "2 i16*i16".
std::string to_string(const Multiplier& multiplier);

// Widens both operands to the type that is computed with.
Multiplier widening_multiplier(DType left, DType right);

// What is known of a product's operands.
struct Factors {
  DType dtype;
  DType narrowest_right;  // That holds all of a constant right operand exactly; else what it is
                          // computed as.
  bool are_short;         // Both are integers that fit i16.
  Size depth_run;         // Steps of the sum that the left operand can have side by side.
};

Multiplier choose_multiplier(const Machine& machine, const Factors& factors);

}  // namespace graft::kernelgen
