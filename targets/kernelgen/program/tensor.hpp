// A tensor as addressing. Views and layouts such as channels-last differ only in their strides.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernelgen/ir/expr.hpp"

namespace graft::kernelgen {

using BufferId = int32_t;

// A list of axes. As a layout, it has all of them, from the outermost to the innermost.
using Axes = Dims;

Axes axis_range(int64_t begin, int64_t end);
Axes channels_last(int64_t rank);
Axes with_innermost(Axes layout, int64_t axis);
Sizes pick(const Sizes& values, const Axes& axes);

// "1x3x224x224", for kernels' names.
std::string shape_name(const Sizes& dims);

// One level of a walk through memory.
struct Step {
  Size extent;
  Size stride;
};
using Walk = std::vector<Step>;

// Drops steps of extent 1 and joins those that are contiguous.
Walk simplified(const Walk& walk);
Size length(const Walk& walk);
// Where a walk is after `index` elements.
Expr offset_at(const Walk& walk, const Expr& index);
// The same for every index, for work at compile time on a fixed walk.
Dims all_offsets(const Walk& walk);

struct Tensor {
  BufferId buffer = 0;
  DType dtype = DType::f32;
  Sizes dims;
  Sizes strides;
  Size offset = 0;

  static Tensor dense(BufferId buffer, DType dtype, const Sizes& dims, const Axes& layout);

  int64_t rank() const { return static_cast<int64_t>(dims.size()); }
  Size count() const { return product(dims); }
  bool is_fixed() const;
  // Of the elements that are distinct in memory.
  Size bytes() const;
  bool is_contiguous_along(int64_t axis) const { return dims[axis] == 1 || strides[axis] == 1; }
  // By falling stride. Axes that do not move through memory come first.
  Axes layout() const;
  // The same order, of the axes that are among `axes`, or of the others.
  Axes layout_of(const Axes& axes, bool are_among) const;
  Walk walk(const Axes& axes) const;

  Tensor transposed(const Axes& perm) const;
  Tensor broadcast(const Sizes& to) const;
  Tensor sliced(int64_t axis, const Size& start, const Size& extent, int64_t step = 1) const;
  // Nothing if no strides can express it.
  std::optional<Tensor> reshaped(const Sizes& to) const;
  // Inserts an axis of extent 1.
  Tensor unsqueezed(int64_t axis) const;
};

}  // namespace graft::kernelgen
