// Arithmetic on axes and shapes.
#pragma once

#include "graft/cxx/extent.hpp"
#include "guards.hpp"

namespace graft::onnx {

// A negative axis counts from the end. Both refuse one that is out of range or listed twice.
int64_t normalize_axis(int64_t axis, int64_t rank);
Dims normalize_axes(Dims axes, int64_t rank);

// The integers in [first, end).
Dims axis_range(int64_t first, int64_t end);

Extent product(const Shape& shape);

// The extents of the axes in [first, end), as far as the shape has them.
Shape subshape(const Shape& shape, int64_t first, int64_t end = INT64_MAX);

// One shape after the other.
Shape operator+(Shape front, const Shape& back);

Shape with_extent(Shape shape, int64_t axis, Extent extent);
Shape without_axes(const Shape& shape, const Dims& axes);

// Each symbol that the extents mention, once.
Shape symbols_in(Shape extents);

// `whole / parts`, which has to leave nothing over. `what` names the whole in the message.
// If that is open, the check is left to the reshape or split that follows.
Extent divide_evenly(Extent whole, Extent parts, std::string_view what);

inline int64_t divide_up(int64_t dividend, int64_t divisor) {
  return (dividend / divisor) + (dividend % divisor > 0 ? 1 : 0);
}

}  // namespace graft::onnx
