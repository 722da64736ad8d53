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
Dims pick(const Dims& values, const Axes& axes);

// One level of a walk through memory.
struct Step {
  int64_t extent;
  int64_t stride;
};
using Walk = std::vector<Step>;

// Drops steps of extent 1 and joins those that are contiguous.
Walk simplified(const Walk& walk);
int64_t length(const Walk& walk);
// Where a walk is after `index` elements.
Expr offset_at(const Walk& walk, const Expr& index);
// The same for every index, for work at compile time.
Dims all_offsets(const Walk& walk);

struct Tensor {
  BufferId buffer = 0;
  DType dtype = DType::f32;
  Dims dims;
  Dims strides;
  int64_t offset = 0;

  static Tensor dense(BufferId buffer, DType dtype, const Dims& dims, const Axes& layout);

  int64_t rank() const { return static_cast<int64_t>(dims.size()); }
  int64_t count() const { return element_count(dims); }
  // Of the elements that are distinct in memory.
  int64_t bytes() const;
  bool is_contiguous_along(int64_t axis) const { return dims[axis] == 1 || strides[axis] == 1; }
  // By falling stride. Axes that do not move through memory come first.
  Axes layout() const;
  Walk walk(const Axes& axes) const;

  Tensor transposed(const Axes& perm) const;
  Tensor broadcast(const Dims& to) const;
  Tensor sliced(int64_t axis, int64_t start, int64_t extent, int64_t step = 1) const;
  // Nothing if no strides can express it.
  std::optional<Tensor> reshaped(const Dims& to) const;
  // Inserts an axis of extent 1.
  Tensor unsqueezed(int64_t axis) const;
};

}  // namespace graft::kernelgen
