#include "expression/views.hpp"

#include <utility>

namespace graft::onnx {
namespace {

Shape zeros(int64_t rank) { return Shape(rank, Extent(0)); }

// The difference between neighbours, if it is the same throughout.
std::optional<int64_t> common_step(const Dims& indices) {
  const int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  for (size_t i = 1; i < indices.size(); ++i) {
    if (indices[i] - indices[i - 1] != step) return std::nullopt;
  }
  return step;
}

// Whether the indices are 0, 0, 1, 1, ... with each of [0, extent) equally often.
bool repeats_each(const Dims& indices, int64_t extent) {
  if (std::ssize(indices) % extent != 0) return false;
  const int64_t times = std::ssize(indices) / extent;
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] != i / times) return false;
  }
  return true;
}

constexpr int64_t kMostOpenParts = 32;

// A detector joins the boxes of each of its classes. A symbol for the length of each group of parts
// keeps the extents that follow short.
Tensor join_in_groups(const Tensors& parts, int64_t axis) {
  Tensors groups;
  for (auto first = parts.begin(); first != parts.end();) {
    const auto last = first + std::min<ptrdiff_t>(kMostOpenParts, parts.end() - first);
    const Tensor group = join({std::exchange(first, last), last}, axis);
    groups.push_back(slice(group, axis, 0, group.builder().abbreviate(group.extent(axis))));
  }
  return join(groups, axis);
}

}  // namespace

Tensor reshape(Tensor x, const Shape& shape) {
  if (x.shape() == shape) return x;
  x.builder().broadcasts.note_equal_counts(x.shape(), shape);
  return unary("reshape", x, {{"shape", shape}});
}

Tensor flatten(Tensor x) { return reshape(x, {product(x.shape())}); }

Tensor as_matrix(Tensor x, int64_t axis) {
  if (axis != x.rank()) axis = normalize_axis(axis, x.rank());
  return reshape(x, {product(subshape(x.shape(), 0, axis)), product(subshape(x.shape(), axis))});
}

Tensor as_scalar(Tensor x) {
  require(product(x.shape()) == 1 || !is_static(x.shape()), "a tensor of shape ", x.shape(),
          " stands for one number");
  return reshape(x, {});
}

Tensor unsqueeze(Tensor x, int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + normalize_axis(axis, x.rank() + 1), Extent(1));
  return reshape(x, shape);
}

Tensor squeeze(Tensor x, int64_t axis) {
  return reshape(x, without_axes(x.shape(), {normalize_axis(axis, x.rank())}));
}

Tensor along(Tensor vector, int64_t axis, int64_t rank) {
  const Shape shape(rank - normalize_axis(axis, rank), Extent(1));
  return reshape(vector, with_extent(shape, 0, product(vector.shape())));
}

Tensor transpose(Tensor x, const Dims& permutation) {
  return permutation == axis_range(0, x.rank()) ? x
                                                : unary("transpose", x, {{"perm", permutation}});
}

Tensor move_axis(Tensor x, int64_t from, int64_t to) {
  from = normalize_axis(from, x.rank());
  Dims permutation = axis_range(0, x.rank());
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + normalize_axis(to, x.rank()), from);
  return transpose(x, permutation);
}

Tensor transpose_matrices(Tensor x) { return move_axis(x, -1, -2); }

Tensor broadcast(Tensor x, const Shape& shape) {
  return x.shape() == shape ? x : unary("broadcast", x, {{"shape", shape}});
}

Tensor stretch(Tensor x, const Shape& shape) {
  require(x.rank() <= std::ssize(shape), "shape ", x.shape(), " does not broadcast to ", shape);
  Shape equal = x.shape();
  Shape stretched = equal;
  for (int64_t axis = -x.rank(); axis < 0; ++axis) {
    const Extent own = x.extent(axis);
    if (own == 1) continue;
    stretched.end()[axis] = shape.end()[axis];
    require(own == shape.end()[axis] || !is_static({own, shape.end()[axis]}), "shape ", x.shape(),
            " does not broadcast to ", shape);
    if (!may_stretch(own, shape.end()[axis])) equal.end()[axis] = shape.end()[axis];
  }
  x = conform(x, equal);
  return broadcast(equal == stretched ? x : unary("graft.stretch", x, {{"shape", stretched}}),
                   shape);
}

Tensor repeat_each(Tensor x, int64_t axis, Extent times) {
  if (times == 1) return x;
  axis = normalize_axis(axis, x.rank());
  const Tensor column = unsqueeze(x, axis + 1);
  return reshape(broadcast(column, with_extent(column.shape(), axis + 1, times)),
                 with_extent(x.shape(), axis, x.extent(axis) * times));
}

Tensor slice(Tensor x, int64_t axis, Extent start, Extent count, int64_t step) {
  if (start == 0 && count == x.extent(axis) && step == 1) return x;
  Dims steps(x.rank(), 1);
  steps[normalize_axis(axis, x.rank())] = step;
  return unary("slice", x,
               {{"starts", with_extent(zeros(x.rank()), axis, count == 0 ? count : start)},
                {"shape", with_extent(x.shape(), axis, count)},
                {"steps", steps}});
}

Tensor conform(Tensor x, const Shape& shape) {
  const Shape own = x.shape();
  if (own == shape) return x;
  const std::string reason = concat("the shape ", own, " has to be ", shape);
  require(own.size() == shape.size(), reason);
  for (size_t axis = 0; axis < own.size(); ++axis)
    x.builder().require_equal(shape[axis], own[axis], reason);
  return unary("slice", x, {{"starts", zeros(x.rank())}, {"shape", shape}});
}

Tensor slice_at(Tensor x, int64_t axis, Extent position) {
  return squeeze(slice(x, axis, position, 1), axis);
}

Tensor row_at(Tensor x, Tensor position) {
  return position.is_constant() ? slice_at(x, 0, position.to_vector<int64_t>()[0])
                                : gather(x, position, 0);
}

Tensors split(Tensor x, int64_t axis, const Shape& sizes) {
  Extent total = 0;
  for (const Extent size : sizes) total = total + size;
  x.builder().require_equal(total, x.extent(axis),
                            concat("the sizes ", sizes, " do not add up to ", x.extent(axis)));
  Tensors parts;
  Extent start = 0;
  for (const Extent size : sizes) {
    parts.push_back(slice(x, axis, start, size));
    start = start + size;
  }
  return parts;
}

Tensor flip(Tensor x, int64_t axis) {
  const Extent extent = x.extent(axis);
  return extent == 0 || extent == 1 ? x : slice(x, axis, extent - 1, extent, -1);
}

Tensor pad(Tensor x, Operand value, const Shape& before, const Shape& after) {
  if (before == zeros(x.rank()) && after == before) return x;
  return x.builder().add("pad", {x, value.beside(x)}, {{"before", before}, {"after", after}});
}

Tensor pad_axis(Tensor x, int64_t axis, Extent before, Extent after, Operand value) {
  const Shape none = zeros(x.rank());
  return pad(x, value, with_extent(none, axis, before), with_extent(none, axis, after));
}

Tensor pad_or_crop(Tensor x, Operand value, const Integers& before, const Integers& after) {
  const auto positive = [](Integers amounts) {
    for (Integer& amount : amounts) amount = Integer::max(amount, 0);
    return to_extents(amounts);
  };
  const Shape given = x.shape();
  x = pad(x, value, positive(before), positive(after));
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Integer front = Integer::max(before[axis] * -1, 0);
    const Integer left = Integer(given[axis]) + before[axis] + after[axis];
    require(left.bounds().max >= 0, "the pads remove more than the ", x.extent(axis),
            " cells of axis ", axis);
    x = slice(x, axis, front.extent(), left.extent());
  }
  return x;
}

Tensor join(const Tensors& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to join");
  axis = normalize_axis(axis, parts[0].rank());
  const auto is_open = [&](Tensor part) {
    return part.rank() > axis && !part.extent(axis).is_number();
  };
  if (parts[0].builder().is_open() && std::ranges::count_if(parts, is_open) > kMostOpenParts)
    return join_in_groups(parts, axis);
  return parts.size() == 1 ? parts[0] : parts[0].builder().add("concat", parts, {{"axis", axis}});
}

Tensor stack(Tensors parts, int64_t axis) {
  for (Tensor& part : parts) part = unsqueeze(part, axis);
  return join(parts, axis);
}

Tensor positions(Tensor x, int64_t axis) {
  return along(x.builder().iota(x.extent(axis)), axis, x.rank());
}

Tensor wrap_index(Tensor indices, Extent extent) {
  return unary("wrap_index", indices, {{"extent", Shape{extent}}});
}

Tensor gather(Tensor x, Tensor indices, int64_t axis) {
  return x.builder().add("gather", {x, indices}, {{"axis", normalize_axis(axis, x.rank())}});
}

Tensor scatter(Tensor x, Tensor indices, Tensor updates, std::string_view combine) {
  return x.builder().add("scatter", {x, indices, updates}, {{"combine", combine}});
}

Tensor take(Tensor x, const Dims& indices, int64_t axis) {
  if (indices.empty()) return slice(x, axis, 0, 0);
  if (!x.extent(axis).is_number()) {
    if (indices.size() > 1) return gather(x, x.builder().integers(indices), axis);
    return slice(x, axis, (Integer(indices[0] < 0 ? x.extent(axis) : 0) + indices[0]).extent(), 1);
  }
  const int64_t extent = x.dim(axis);
  Dims wrapped = indices;
  for (int64_t& index : wrapped) {
    require(index >= -extent && index < extent, "index ", index, " is out of range for an axis of ",
            extent);
    if (index < 0) index += extent;
  }
  const int64_t count = std::ssize(wrapped);
  if (const std::optional<int64_t> step = common_step(wrapped)) {
    if (*step != 0) return slice(x, axis, wrapped[0], count, *step);
    return broadcast(slice(x, axis, wrapped[0], 1), with_extent(x.shape(), axis, count));
  }
  if (repeats_each(wrapped, extent)) return repeat_each(x, axis, count / extent);
  return gather(x, x.builder().integers(wrapped), axis);
}

Tensor axis_flags(Tensor axes, int64_t rank) {
  Builder& builder = axes.builder();
  axes = flatten(axes);
  return scatter(builder.full(DType::i64, {rank}, 0), axes,
                 builder.full(DType::i64, axes.shape(), 1), "replace");
}

Tensor part_of_each(Tensor ends, Extent count) {
  Builder& builder = ends.builder();
  const Tensor marks = scatter(builder.full(DType::i64, {count + 1}, 0), ends,
                               builder.full(DType::i64, ends.shape(), 1), "add");
  return slice(running_sum(marks, 0), 0, 0, count);
}

Tensor flat_index(Tensor coordinates, const Shape& shape) {
  if (!coordinates.extent(-1).is_number())
    coordinates = conform(coordinates, with_extent(coordinates.shape(), -1, std::ssize(shape)));
  require(coordinates.extent(-1) == std::ssize(shape), "indices of shape ", coordinates.shape(),
          " do not address the axes ", shape);
  if (shape.empty()) {
    return coordinates.builder().full(DType::i64,
                                      subshape(coordinates.shape(), 0, coordinates.rank() - 1), 0);
  }
  Tensor flat;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const Tensor index = wrap_index(slice_at(coordinates, -1, axis), shape[axis]);
    flat = flat ? flat * coordinates.builder().number(shape[axis]) + index : index;
  }
  return flat;
}

Tensor flat_element_index(Tensor indices, int64_t axis, const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  require_rank(indices, rank, "the tensor of indices");
  axis = normalize_axis(axis, rank);
  const auto scaled = [&](Tensor index, int64_t at) {
    const Extent stride = product(subshape(shape, at + 1));
    return stride == 1 ? index : index * index.builder().number(stride);
  };
  Tensor flat = scaled(wrap_index(indices, shape[axis]), axis);
  for (int64_t other = 0; other < rank; ++other) {
    if (other == axis) continue;
    if (indices.extent(other) != shape[other])
      indices.builder().require_at_most(
          indices.extent(other), shape[other],
          concat("indices of shape ", indices.shape(), " reach past data of shape ", shape));
    if (indices.extent(other) != 1) flat = flat + scaled(positions(indices, other), other);
  }
  return flat;
}

Tensor gather_elements(Tensor x, Tensor indices, int64_t axis) {
  return gather(flatten(x), flat_element_index(indices, axis, x.shape()), 0);
}

}  // namespace graft::onnx
