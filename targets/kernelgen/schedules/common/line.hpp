// The elements along one axis of a tensor, for one position on all the others.
#pragma once

#include "kernelgen/fusion/epilogue.hpp"
#include "kernelgen/program/kernel_writer.hpp"

namespace graft::kernelgen {

class Line {
 public:
  // Lines are numbered in row-major order.
  Line(KernelWriter& k, const Tensor& tensor, int64_t axis, const Expr& number = 0)
      : stride_(tensor.strides[axis]) {
    Axes others = axis_range(0, tensor.rank());
    std::erase(others, axis);
    first_ = Place{{{others, number}}}.in(k, tensor);
  }
  Pointer operator[](const Expr& index) const { return first_ + index * stride_; }
  Expr load(const Expr& index, int64_t lanes) const { return (*this)[index].load(lanes, stride_); }

 private:
  Pointer first_;
  Size stride_;
};

inline Size count_lines(const Tensor& tensor, int64_t axis) {
  return tensor.sliced(axis, 0, 1).count();
}

}  // namespace graft::kernelgen
