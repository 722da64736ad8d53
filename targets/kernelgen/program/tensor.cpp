#include "kernelgen/program/tensor.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace graft::kernelgen {

Axes axis_range(int64_t begin, int64_t end) {
  Axes axes(std::max<int64_t>(0, end - begin));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Axes with_innermost(Axes layout, int64_t axis) {
  std::erase(layout, axis);
  layout.push_back(axis);
  return layout;
}

Axes channels_last(int64_t rank) { return with_innermost(axis_range(0, rank), 1); }

Dims pick(const Dims& values, const Axes& axes) {
  Dims picked;
  for (const int64_t axis : axes) picked.push_back(values[axis]);
  return picked;
}

Walk simplified(const Walk& walk) {
  Walk joined;
  for (const Step step : walk) {
    if (step.extent == 1) continue;
    if (!joined.empty() && joined.back().stride == step.extent * step.stride) {
      joined.back() = {joined.back().extent * step.extent, step.stride};
    } else {
      joined.push_back(step);
    }
  }
  return joined;
}

int64_t length(const Walk& walk) {
  int64_t product = 1;
  for (const Step step : walk) product *= step.extent;
  return product;
}

Expr offset_at(const Walk& walk, const Expr& index) {
  if (length(walk) == 0) return 0;
  const Walk steps = simplified(walk);
  Expr offset = 0;
  int64_t inner = 1;
  for (size_t level = steps.size(); level-- > 0;) {
    if (steps[level].stride != 0) {
      const Expr outer = index / inner;
      offset = offset + (level == 0 ? outer : outer % steps[level].extent) * steps[level].stride;
    }
    inner *= steps[level].extent;
  }
  return offset;
}

Dims all_offsets(const Walk& walk) {
  Dims offsets{0};
  for (const Step step : walk) {
    Dims finer;
    finer.reserve(offsets.size() * step.extent);
    for (const int64_t outer : offsets) {
      for (int64_t i = 0; i < step.extent; ++i) finer.push_back(outer + i * step.stride);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

Tensor Tensor::dense(BufferId buffer, DType dtype, const Dims& dims, const Axes& layout) {
  Tensor tensor{buffer, dtype, dims, Dims(dims.size())};
  int64_t stride = 1;
  for (size_t level = layout.size(); level-- > 0;) {
    tensor.strides[layout[level]] = stride;
    stride *= std::max<int64_t>(1, dims[layout[level]]);
  }
  return tensor;
}

int64_t Tensor::bytes() const {
  int64_t total = byte_width(dtype);
  for (int64_t axis = 0; axis < rank(); ++axis) total *= strides[axis] == 0 ? 1 : dims[axis];
  return total;
}

Axes Tensor::layout() const {
  const auto distance = [&](int64_t axis) {
    if (dims[axis] == 1) return INT64_MAX;
    return strides[axis] == 0 ? INT64_MAX - 1 : std::abs(strides[axis]);
  };
  Axes axes = axis_range(0, rank());
  std::ranges::sort(axes, {}, [&](int64_t axis) { return std::pair(-distance(axis), axis); });
  return axes;
}

Walk Tensor::walk(const Axes& axes) const {
  Walk steps;
  for (const int64_t axis : axes) steps.push_back({dims[axis], strides[axis]});
  return steps;
}

Tensor Tensor::transposed(const Axes& perm) const {
  return {buffer, dtype, pick(dims, perm), pick(strides, perm), offset};
}

Tensor Tensor::broadcast(const Dims& to) const {
  Tensor view{buffer, dtype, to, Dims(to.size(), 0), offset};
  const int64_t added = view.rank() - rank();
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (dims[axis] != 1) view.strides[added + axis] = strides[axis];
  }
  return view;
}

Tensor Tensor::sliced(int64_t axis, int64_t start, int64_t extent, int64_t step) const {
  Tensor view = *this;
  view.dims[axis] = extent;
  if (extent > 0) view.offset += start * strides[axis];
  if (extent > 1) view.strides[axis] *= step;
  return view;
}

std::optional<Tensor> Tensor::reshaped(const Dims& to) const {
  Tensor view{buffer, dtype, to, Dims(to.size(), 1), offset};
  if (count() == 0) return view;
  // Each new axis has to be a factor of one contiguous run of the old ones.
  Walk runs = simplified(walk(axis_range(0, rank())));
  for (size_t axis = to.size(); axis-- > 0;) {
    if (to[axis] == 1) continue;
    Step& run = runs.back();
    if (run.extent % to[axis] != 0) return std::nullopt;
    view.strides[axis] = run.stride;
    run = {run.extent / to[axis], run.stride * to[axis]};
    if (run.extent == 1) runs.pop_back();
  }
  return view;
}

Tensor Tensor::unsqueezed(int64_t axis) const {
  Tensor view = *this;
  view.dims.insert(view.dims.begin() + axis, 1);
  view.strides.insert(view.strides.begin() + axis, 0);
  return view;
}

}  // namespace graft::kernelgen
