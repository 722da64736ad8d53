// Moving elements about. Axes may be negative, and a move that changes nothing adds no node.
#pragma once

#include "expression/tensor.hpp"

namespace graft::onnx {

Tensor reshape(Tensor x, const Shape& shape);
Tensor flatten(Tensor x);
// The axes before `axis` become the rows, and the others the columns.
Tensor as_matrix(Tensor x, int64_t axis);
// A tensor of one element, with rank 0.
Tensor as_scalar(Tensor x);
Tensor unsqueeze(Tensor x, int64_t axis);
Tensor squeeze(Tensor x, int64_t axis);
// Lays the elements along one axis, to broadcast against a tensor of that rank.
Tensor along(Tensor vector, int64_t axis, int64_t rank);

Tensor transpose(Tensor x, const Dims& permutation);
Tensor move_axis(Tensor x, int64_t from, int64_t to);
Tensor transpose_matrices(Tensor x);

Tensor broadcast(Tensor x, const Shape& shape);
// The same, where an open extent of `x` may be 1 in some runs and that of the shape in others.
Tensor stretch(Tensor x, const Shape& shape);
// Each element `times` times in a row.
Tensor repeat_each(Tensor x, int64_t axis, Extent times);

Tensor slice(Tensor x, int64_t axis, Extent start, Extent count, int64_t step = 1);
// `x` in a shape that its own has to equal in every run, though the two are spelled differently.
Tensor conform(Tensor x, const Shape& shape);
// The slice at one position, without that axis.
Tensor slice_at(Tensor x, int64_t axis, Extent position);
// The same along the first axis, at one i64.
Tensor row_at(Tensor x, Tensor position);
// Consecutive slices, whose sizes have to add up to the axis.
Tensors split(Tensor x, int64_t axis, const Shape& sizes);
Tensor flip(Tensor x, int64_t axis);

Tensor pad(Tensor x, Operand value, const Shape& before, const Shape& after);
Tensor pad_axis(Tensor x, int64_t axis, Extent before, Extent after, Operand value);
// Negative amounts remove cells.
Tensor pad_or_crop(Tensor x, Operand value, const Integers& before, const Integers& after);
Tensor join(const Tensors& parts, int64_t axis);
// Joins along a new axis.
Tensor stack(Tensors parts, int64_t axis);

// The position of each element of `x` along an axis, in a shape that broadcasts against it.
Tensor positions(Tensor x, int64_t axis);

// Negative indices count from the end, and one out of range fails the run.
Tensor wrap_index(Tensor indices, Extent extent);
Tensor gather(Tensor x, Tensor indices, int64_t axis);
Tensor scatter(Tensor x, Tensor indices, Tensor updates, std::string_view combine);
// A gather by known indices: a view where they follow a pattern.
Tensor take(Tensor x, const Dims& indices, int64_t axis);

// For an axis that only a run knows, or a list of them: 1 for each axis that is listed, else 0.
Tensor axis_flags(Tensor axes, int64_t rank);
// For consecutive parts that end at `ends`, the part that each of `count` cells lies in.
Tensor part_of_each(Tensor ends, Extent count);

// Row-major positions in `shape`, for the coordinates that lie along the last axis.
Tensor flat_index(Tensor coordinates, const Shape& shape);
// Row-major positions in `shape`: those of `indices`' own cells, but with their values on `axis`.
Tensor flat_element_index(Tensor indices, int64_t axis, const Shape& shape);
Tensor gather_elements(Tensor x, Tensor indices, int64_t axis);

}  // namespace graft::onnx
