// A tensor as addressing. Views, and layouts such as channels-last, differ only in their strides.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>

#include "graft/cxx/dtype.hpp"

namespace graft::clml {

struct Strided {
  Dims dims;
  Dims strides;  // In elements, and not negative.

  // `order` has the axes from the outermost to the innermost.
  static Strided dense(const Dims& dims, const Dims& order) {
    Strided tensor{dims, Dims(dims.size())};
    int64_t stride = 1;
    for (size_t level = order.size(); level-- > 0; stride *= dims[order[level]])
      tensor.strides[order[level]] = stride;
    return tensor;
  }

  // Row-major, but with that axis innermost.
  static Strided rows(const Dims& dims, int64_t inner) {
    Dims order = axes_of(dims);
    if (std::erase(order, inner) > 0) order.push_back(inner);
    return dense(dims, order);
  }

  static Strided row_major(const Dims& dims) { return dense(dims, axes_of(dims)); }

  bool is_contiguous_along(int64_t axis) const { return dims[axis] == 1 || strides[axis] == 1; }

  // Whether both put each element in the same place.
  bool matches(const Strided& other) const {
    return std::ranges::all_of(axes_of(dims), [&](int64_t axis) {
      return dims[axis] == 1 || strides[axis] == other.strides[axis];
    });
  }

  // By falling stride, after the axes of extent 1.
  Dims order() const {
    Dims axes = axes_of(dims);
    std::ranges::sort(
        axes, {}, [&](int64_t axis) { return std::tuple(dims[axis] > 1, -strides[axis], axis); });
    return axes;
  }

  // From one row along `inner` to the next, if rows are contiguous and, in order, evenly spaced.
  std::optional<int64_t> pitch(int64_t inner) const {
    if (!is_contiguous_along(inner)) return std::nullopt;
    Strided others = *this;
    others.dims[inner] = 1;
    const int64_t count = element_count(others.dims);
    if (count == 1) return dims[inner];
    const std::optional<Strided> line = others.reshaped({count});
    return line ? std::optional(line->strides[0]) : std::nullopt;
  }

  Strided broadcast(const Dims& to) const {
    Strided view{to, Dims(to.size())};
    for (size_t axis = 0; axis < dims.size(); ++axis)
      view.strides.at(to.size() - dims.size() + axis) = dims[axis] == 1 ? 0 : strides[axis];
    return view;
  }

  Strided transposed(const Dims& perm) const {
    Strided view;
    for (const int64_t axis : perm) {
      view.dims.push_back(dims.at(axis));
      view.strides.push_back(strides.at(axis));
    }
    return view;
  }

  // Nothing if no strides can express it.
  std::optional<Strided> reshaped(const Dims& to) const {
    Strided view{to, Dims(to.size(), 1)};
    size_t next = dims.size();
    int64_t extent = 1;  // What is left of the run of old axes that the new ones are cut from.
    int64_t stride = 1;
    for (size_t axis = to.size(); axis-- > 0;) {
      while (extent % to[axis] != 0 && next > 0) {
        if (dims[--next] == 1) continue;
        if (extent == 1) stride = strides[next];
        if (strides[next] != extent * stride) return std::nullopt;
        extent *= dims[next];
      }
      view.strides[axis] = stride;
      stride *= to[axis];
      extent /= to[axis];
    }
    return view;
  }

 private:
  static Dims axes_of(const Dims& dims) {
    Dims axes(dims.size());
    std::iota(axes.begin(), axes.end(), 0);
    return axes;
  }
};

}  // namespace graft::clml
