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

Sizes pick(const Sizes& values, const Axes& axes) {
  Sizes picked;
  for (const int64_t axis : axes) picked.push_back(values[axis]);
  return picked;
}

std::string shape_name(const Sizes& dims) {
  std::string name;
  for (const Size& extent : dims) name += concat(name.empty() ? "" : "x", extent);
  return name.empty() ? "scalar" : name;
}

Walk simplified(const Walk& walk) {
  Walk joined;
  for (const Step& step : walk) {
    if (step.extent == 1) continue;
    if (!joined.empty() && joined.back().stride == step.extent * step.stride) {
      joined.back() = {joined.back().extent * step.extent, step.stride};
    } else {
      joined.push_back(step);
    }
  }
  return joined;
}

Size length(const Walk& walk) {
  Size total = 1;
  for (const Step& step : walk) total *= step.extent;
  return total;
}

Expr offset_at(const Walk& walk, const Expr& index) {
  if (length(walk) == 0) return 0;
  const Walk steps = simplified(walk);
  Expr offset = 0;
  Size inner = 1;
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
  for (const Step& step : walk) {
    Dims finer;
    finer.reserve(offsets.size() * step.extent.number());
    for (const int64_t outer : offsets) {
      for (int64_t i = 0; i < step.extent.number(); ++i)
        finer.push_back(outer + i * step.stride.number());
    }
    offsets = std::move(finer);
  }
  return offsets;
}

Tensor Tensor::dense(BufferId buffer, DType dtype, const Sizes& dims, const Axes& layout) {
  Tensor tensor{buffer, dtype, dims, Sizes(dims.size())};
  Size stride = 1;
  for (size_t level = layout.size(); level-- > 0;) {
    tensor.strides[layout[level]] = stride;
    if (dims[layout[level]] != 0) stride *= dims[layout[level]];
  }
  return tensor;
}

bool Tensor::is_fixed() const {
  return offset.is_fixed() && std::ranges::all_of(dims, &Size::is_fixed) &&
         std::ranges::all_of(strides, &Size::is_fixed);
}

Size Tensor::bytes() const {
  Size total = byte_width(dtype);
  for (int64_t axis = 0; axis < rank(); ++axis) total *= strides[axis] == 0 ? 1 : dims[axis];
  return total;
}

Axes Tensor::layout_of(const Axes& axes, bool are_among) const {
  Axes order = layout();
  std::erase_if(order,
                [&](int64_t axis) { return (std::ranges::count(axes, axis) > 0) != are_among; });
  return order;
}

Axes Tensor::layout() const {
  const auto distance = [&](int64_t axis) {
    if (dims[axis] == 1) return INT64_MAX;
    return strides[axis] == 0 ? INT64_MAX - 1 : std::abs(strides[axis].typical());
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

Tensor Tensor::broadcast(const Sizes& to) const {
  Tensor view{buffer, dtype, to, Sizes(to.size(), 0), offset};
  const int64_t added = view.rank() - rank();
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (dims[axis] != 1) view.strides[added + axis] = strides[axis];
  }
  return view;
}

Tensor Tensor::sliced(int64_t axis, const Size& start, const Size& extent, int64_t step) const {
  Tensor view = *this;
  view.dims[axis] = extent;
  if (extent.highest() > 0) view.offset += start * strides[axis];
  if (extent.highest() > 1) view.strides[axis] *= step;
  return view;
}

std::optional<Tensor> Tensor::reshaped(const Sizes& to) const {
  Tensor view{buffer, dtype, to, Sizes(to.size(), 1), offset};
  if (count() == 0) return view;
  // Each new axis has to be a factor of one contiguous run of the old ones.
  Walk runs = simplified(walk(axis_range(0, rank())));
  for (size_t axis = to.size(); axis-- > 0 && !runs.empty();) {
    if (to[axis] == 1) continue;
    Step& run = runs.back();
    view.strides[axis] = run.stride;
    run.stride *= to[axis];
    // The outermost run has all the axes that are left, even if no algebra shows that they fit it.
    if (runs.size() == 1) continue;
    const std::optional<Size> rest = run.extent.divided_exactly(to[axis]);
    if (!rest) return std::nullopt;
    run.extent = *rest;
    if (run.extent == 1) runs.pop_back();
  }
  return runs.size() <= 1 ? std::optional(view) : std::nullopt;
}

Tensor Tensor::unsqueezed(int64_t axis) const {
  Tensor view = *this;
  view.dims.insert(view.dims.begin() + axis, 1);
  view.strides.insert(view.strides.begin() + axis, 0);
  return view;
}

}  // namespace graft::kernelgen
