#include "open_sequence.hpp"

namespace graft::onnx {
namespace {

Extent length_of(Op& op, const OpenSequence& sequence) { return op.measured(sequence.length); }

// The elements of the tensors before a position.
Extent count_before(Op& op, const OpenSequence& sequence, Tensor position) {
  const Tensor counts = flatten(reduce("prod", shapes_of(op, sequence), {1}));
  return op.measured(reduce("sum", select(positions(counts, 0) < position, counts, 0), {0}));
}

// `end` is one past the last that is allowed, and that one stands for none.
Tensor checked_position(Tensor position, Extent length, Extent end) {
  Builder& builder = position.builder();
  position = cast(as_scalar(position), DType::i64);
  position = select(position < 0, position + builder.number(length), position);
  return wrap_index(select(position < 0, builder.number(end), position), end);
}

// `row` with `added` in the place of `removed` elements from `start` on.
Tensor spliced(Tensor row, Extent start, Extent removed, Tensor added) {
  const Extent rest = start + removed;
  return join({slice(row, 0, 0, start), added, slice(row, 0, rest, row.extent(0) - rest)}, 0);
}

// The extent that all tensors have on an axis.
Extent common_extent(Op& op, const OpenSequence& sequence, int64_t axis) {
  if (const std::optional<Extent> known = sequence.outline[axis]) return *known;
  const Tensor extents = slice_at(shapes_of(op, sequence), 1, axis);
  const Tensor most = maximum(reduce("max", extents, {0}), 0);
  op.require_that(reduce("min", extents, {0}) >= most, concat("the tensors differ on axis ", axis));
  return op.measured(most);
}

// Where a sequence keeps each row of a tensor [outer, total, inner] that is split along its middle
// axis.
Tensor rows_in_sequence(Tensor sizes, Extent outer, Extent total) {
  Builder& builder = sizes.builder();
  const Tensor ends = running_sum(sizes, 0);
  const Tensor part = part_of_each(ends, total);
  const Tensor start = gather(ends - sizes, part, 0);
  return flatten(start * (builder.number(outer) - 1) + builder.iota(total) +
                 unsqueeze(builder.iota(outer), 1) * gather(sizes, part, 0));
}

}  // namespace

Outline outline_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

Outline merged(Outline a, const Outline& b) {
  if (a.size() != b.size()) {
    throw unsupported("a sequence that depends on the data has tensors of rank ", a.size(),
                      " and of rank ", b.size());
  }
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] != b[axis]) a[axis].reset();
  }
  return a;
}

std::optional<Shape> shape_of(const Outline& outline) {
  Shape shape;
  for (const std::optional<Extent>& extent : outline) {
    if (!extent) return std::nullopt;
    shape.push_back(*extent);
  }
  return shape;
}

OpenSequence opened(Builder& builder, const Object& sequence, DType dtype, const Outline& outline) {
  const bool lists_extents = !shape_of(outline);
  if (sequence.open_sequence) {
    OpenSequence result = *sequence.open_sequence;
    if (lists_extents && !result.extents) {
      const Shape shape = shape_of(result.outline).value();
      const Extent length = builder.measure(result.length, "length", {0, kLargestMeasured});
      result.extents = flatten(broadcast(builder.list(shape), {length, std::ssize(shape)}));
    }
    result.outline = outline;
    return result;
  }
  Tensors elements;
  Shape extents;
  for (const Tensor element : *sequence.sequence) {
    elements.push_back(flatten(element));
    extents = extents + element.shape();
  }
  return {builder.integers({}, {std::ssize(elements)}),
          elements.empty() ? builder.full(dtype, {0}, 0) : join(elements, 0),
          lists_extents ? builder.list(extents) : Tensor(), outline};
}

OpenSequence opened(Builder& builder, const Object& sequence) {
  if (sequence.open_sequence) return *sequence.open_sequence;
  require(sequence.sequence && !sequence.sequence->empty(), "the sequence has no tensor");
  const Tensor first = sequence.sequence->front();
  Outline outline = outline_of(first.shape());
  for (const Tensor element : *sequence.sequence)
    outline = merged(outline, outline_of(element.shape()));
  return opened(builder, sequence, first.dtype(), outline);
}

Tensor shapes_of(Op& op, const OpenSequence& sequence) {
  const Shape shape{length_of(op, sequence), std::ssize(sequence.outline)};
  return sequence.extents ? reshape(sequence.extents, shape)
                          : broadcast(op.builder().list(shape_of(sequence.outline).value()), shape);
}

Object inserted(Op& op, const Object& sequence, Tensor element, Tensor position) {
  Builder& builder = op.builder();
  Outline outline = outline_of(element.shape());
  if (sequence.open_sequence || !sequence.sequence->empty())
    outline = merged(outline, opened(builder, sequence).outline);
  const OpenSequence old = opened(builder, sequence, element.dtype(), outline);
  const Tensor shape = builder.list(element.shape());
  OpenSequence result{.length = old.length + 1, .outline = outline};
  if (!position) {
    result.elements = join({old.elements, flatten(element)}, 0);
    if (old.extents) result.extents = join({old.extents, shape}, 0);
    return Object(result);
  }
  const Extent length = length_of(op, old);
  position = checked_position(position, length, length + 1);
  result.elements = spliced(old.elements, count_before(op, old, position), 0, flatten(element));
  if (old.extents)
    result.extents = spliced(old.extents, op.measured(position) * element.rank(), 0, shape);
  return Object(result);
}

Object erased(Op& op, const OpenSequence& sequence, Tensor position) {
  const Extent length = length_of(op, sequence);
  position =
      checked_position(position ? position : op.builder().integers({}, {-1}), length, length);
  const Extent rank = std::ssize(sequence.outline);
  const auto without = [](Tensor row, Extent start, Extent count) {
    return spliced(row, start, count, slice(row, 0, 0, 0));
  };
  const Extent count =
      op.measured(reduce("prod", gather(shapes_of(op, sequence), position, 0), {0}));
  return Object(OpenSequence{
      sequence.length - 1, without(sequence.elements, count_before(op, sequence, position), count),
      sequence.extents ? without(sequence.extents, op.measured(position) * rank, rank) : Tensor(),
      sequence.outline});
}

Tensor element_at(Op& op, const OpenSequence& sequence, Tensor position) {
  if (!sequence.extents) return gather(stacked(op, sequence), as_scalar(position), 0);
  const Extent length = length_of(op, sequence);
  position = checked_position(position, length, length);
  const Tensor extents = gather(shapes_of(op, sequence), position, 0);
  Shape shape;
  for (const std::optional<Extent>& known : sequence.outline)
    shape.push_back(known ? *known : op.measured(slice_at(extents, 0, std::ssize(shape))));
  return reshape(slice(sequence.elements, 0, count_before(op, sequence, position), product(shape)),
                 shape);
}

Tensor stacked(Op& op, const OpenSequence& sequence, std::optional<Extent> length) {
  Shape shape{length ? *length : length_of(op, sequence)};
  for (int64_t axis = 0; axis < std::ssize(sequence.outline); ++axis)
    shape.push_back(common_extent(op, sequence, axis));
  return reshape(sequence.elements, shape);
}

Tensor concatenated(Op& op, const OpenSequence& sequence, int64_t axis) {
  const int64_t rank = std::ssize(sequence.outline);
  axis = normalize_axis(axis, rank);
  if (sequence.outline[axis]) {
    const Tensor all = stacked(op, sequence);
    return reshape(move_axis(all, 0, axis), with_extent(subshape(all.shape(), 1), axis,
                                                        all.extent(0) * all.extent(axis + 1)));
  }
  const Tensor sizes = slice_at(shapes_of(op, sequence), 1, axis);
  Shape shape;
  for (int64_t at = 0; at < rank; ++at)
    shape.push_back(at == axis ? op.measured(reduce("sum", sizes, {0}))
                               : common_extent(op, sequence, at));
  const Extent outer = product(subshape(shape, 0, axis));
  const Tensor rows =
      reshape(sequence.elements, {outer * shape[axis], product(subshape(shape, axis + 1))});
  return reshape(outer == 1 ? rows : gather(rows, rows_in_sequence(sizes, outer, shape[axis]), 0),
                 shape);
}

OpenSequence split_by_sizes(Op& op, Tensor x, int64_t axis, Tensor sizes) {
  Builder& builder = op.builder();
  const Extent total = x.extent(axis);
  op.require_that(
      equal(reduce("sum", sizes, {0}), builder.number(total)) & (reduce("min", sizes, {0}) >= 0),
      "the sizes do not add up to the axis");
  const Extent outer = product(subshape(x.shape(), 0, axis));
  Tensor rows = as_matrix(x, axis + 1);
  if (outer != 1) rows = scatter(rows, rows_in_sequence(sizes, outer, total), rows, "replace");
  Outline outline = outline_of(x.shape());
  outline[axis].reset();
  const Tensor shapes =
      select(equal(builder.iota(x.rank()), axis), unsqueeze(sizes, 1), builder.list(x.shape()));
  return {builder.number(sizes.extent(0)), flatten(rows), flatten(shapes), outline};
}

}  // namespace graft::onnx
