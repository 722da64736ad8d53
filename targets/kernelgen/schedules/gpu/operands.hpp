// How a GPU's threads read the operands of a product.
#pragma once

#include "kernelgen/schedules/common/product.hpp"

namespace graft::kernelgen {

// A place in the left operand, which is padded and scaled as it is read.
class LeftCursor {
 public:
  LeftCursor(KernelWriter& k, const Product& product, const Expr& batch);

  // By a row-major index into some of the axes.
  LeftCursor moved(const Axes& axes, const Expr& index) const;

  // So many steps along the depth's last axis, each a group. Zeros unless the condition holds.
  Expr load(int64_t steps, const Expr& condition = 1) const;

 private:
  KernelWriter* k_;
  const Product* product_;
  Pointer elements_;
  Pointer scales_;
  std::vector<Expr> cells_;  // One for each border.
};

// The innermost part of a product's depth, along which the left operand's steps are evenly spaced.
struct DepthRun {
  explicit DepthRun(const Product& product);

  Axes outer;
  Axes inner;
  Size steps;
  int64_t at_once = 1;  // That a load can take.
};

// Takes all steps of a tile with operands straight from memory. With splits in the plan, the task's
// workers share them out, and all end with the totals.
void multiply_in_registers(KernelWriter& k, const Product& product, const Expr& batch,
                           const Span& rows, const Span& columns, Tile& sums);

}  // namespace graft::kernelgen
