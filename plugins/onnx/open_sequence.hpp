// Sequences whose length only a run knows, and their operations.
#pragma once

#include "op.hpp"

namespace graft::onnx {

Outline outline_of(const Shape& shape);
// What both have in common. Refuses two of different ranks.
Outline merged(Outline a, const Outline& b);
// Nothing unless the outline has all extents.
std::optional<Shape> shape_of(const Outline& outline);

// A sequence of either kind as an open one, with an outline that fits its tensors.
OpenSequence opened(Builder& builder, const Object& sequence, DType dtype, const Outline& outline);
// The same with its own type and outline, for which it needs a tensor.
OpenSequence opened(Builder& builder, const Object& sequence);

// [length, rank]
Tensor shapes_of(Op& op, const OpenSequence& sequence);

// A position may count from the end, and fails the run if it is out of range. Without one, these
// two work at the end. Appending takes a loop no longer for a long sequence than for a short one.
Object inserted(Op& op, const Object& sequence, Tensor element, Tensor position = {});
Object erased(Op& op, const OpenSequence& sequence, Tensor position);
Tensor element_at(Op& op, const OpenSequence& sequence, Tensor position);

// Along a new first axis. A caller that knows the length spares the run from measuring it.
Tensor stacked(Op& op, const OpenSequence& sequence, std::optional<Extent> length = {});
Tensor concatenated(Op& op, const OpenSequence& sequence, int64_t axis);
// Consecutive slices of `x`, whose sizes are a vector.
OpenSequence split_by_sizes(Op& op, Tensor x, int64_t axis, Tensor sizes);

}  // namespace graft::onnx
