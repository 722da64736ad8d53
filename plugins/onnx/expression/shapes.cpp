#include "expression/shapes.hpp"

#include <numeric>
#include <set>

namespace graft::onnx {

int64_t normalize_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "a tensor of rank ", rank, " has no axis ", axis);
  return axis < 0 ? axis + rank : axis;
}

Dims normalize_axes(Dims axes, int64_t rank) {
  std::vector<bool> is_listed(rank);
  for (int64_t& axis : axes) {
    axis = normalize_axis(axis, rank);
    require(!is_listed[axis], "axis ", axis, " is listed twice");
    is_listed[axis] = true;
  }
  return axes;
}

Dims axis_range(int64_t first, int64_t end) {
  Dims axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Extent product(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Extent(1), std::multiplies());
}

Shape subshape(const Shape& shape, int64_t first, int64_t end) {
  end = std::clamp<int64_t>(end, 0, std::ssize(shape));
  return {shape.begin() + std::clamp<int64_t>(first, 0, end), shape.begin() + end};
}

Shape operator+(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Shape with_extent(Shape shape, int64_t axis, Extent extent) {
  shape[normalize_axis(axis, std::ssize(shape))] = extent;
  return shape;
}

Shape without_axes(const Shape& shape, const Dims& axes) {
  Shape kept;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) kept.push_back(shape[axis]);
  }
  return kept;
}

Shape symbols_in(Shape extents) {
  Shape symbols;
  std::set<graft_extent> seen;
  while (!extents.empty()) {
    const Extent extent = extents.back();
    extents.pop_back();
    if (extent.is_number() || !seen.insert(extent.handle()).second) continue;
    if (extent.is_symbol()) {
      symbols.push_back(extent);
    } else {
      extents.insert(extents.end(), {extent.left(), extent.right()});
    }
  }
  return symbols;
}

Extent divide_evenly(Extent whole, Extent parts, std::string_view what) {
  require(parts != 0 && (!is_static({whole, parts}) || whole / parts * parts == whole), parts,
          " does not divide ", whole, ' ', what);
  return whole / parts;
}

}  // namespace graft::onnx
