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

struct TileShape {
  int64_t rows;
  int64_t columns;
  int64_t lanes;  // Of each vector. Mixing widths would cost a shuffle for each row and step.

  int64_t vectors() const { return ceil_div(columns, lanes); }
  // Columns from one row of a packed panel to the next.
  int64_t pitch() const { return vectors() * lanes; }
  // The last panel steps back to end with the axis. These of its columns, in whole vectors, the one
  // before has too. 0 if leaving them out is not worth a second copy of the code.
  int64_t repeated_columns(int64_t extent) const {
    const int64_t repeated = (round_up(extent, columns) - extent) / lanes * lanes;
    return extent > columns && 32 * repeated >= extent ? repeated : 0;
  }
};

// A tile's sums, by row and by vector.
using Sums = std::vector<std::vector<Variable>>;
// Loads one group of the depth as it is stored: of a row of the left operand, or of a vector of
// the right one's columns.
using Fragment = std::function<Expr(int64_t index)>;

// That a tile needs beyond its sums.
struct SpareRegisters {
  int64_t for_row = 0;
  int64_t for_vector = 1;
  int64_t others = 1;

  int64_t with_sums(int64_t rows, int64_t vectors) const {
    return (rows * (vectors + for_row)) + (vectors * for_vector) + others;
  }
};

struct Multiplier {
  Packing left;
  Packing right;
  DType sum;
  void (*step)(Sums& sums, const Fragment& left, const Fragment& right);
  SpareRegisters registers;
  int64_t unroll = 0;  // Steps in a loop's body, where the multiplier needs a certain number.
  // The left operand is u8, and is read as i8 less 128, a vector at a time. The bias makes up for
  // it.
  bool flips_left = false;
  // For a step that takes rows in pairs: brings sums into its own order, and back.
  void (*rearrange)(Sums& sums) = nullptr;
  // Its steps round coarsely, so those of a loop's body are summed apart, and then added.
  bool has_short_sums = false;
};

// A group of a word's size, as often as fills that many lanes.
Expr repeat_group(const Expr& group, int64_t lanes);

// "f32*bf16", or "2 i16*i16".
std::string to_string(const Multiplier& multiplier);

// Widens both operands to the type that is computed with: i32 for narrower integers.
Multiplier widening_multiplier(DType left, DType right);

// For operands that have been staged: as their sums' type, or a group of bytes as one such word.
Multiplier staged_multiplier(const Multiplier& multiplier);

// What is known of a product's operands.
struct Factors {
  DType left;
  DType right;  // For a constant, the narrowest type that holds all of it exactly.
  bool is_right_constant = false;
  Size columns = 1;
  // Steps of the sum that lie side by side, if they cannot be padded to a whole group.
  std::optional<int64_t> fixed_run;
  bool fits_f16 = false;  // The right one is a constant that would not overflow.
};

// Those that give the same results, but for rounding, the likely fastest first.
std::vector<Multiplier> multipliers_for(const Machine& machine, const Factors& factors);

}  // namespace graft::kernelgen
