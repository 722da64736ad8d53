// Operators whose results have as many elements as the data says. Each computes in tensors of the
// largest size, and keeps a part whose length is measured.
#include <algorithm>

#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

Tensor zeros(Builder& builder, Extent count) { return builder.full(DType::i64, {count}, 0); }

// The places in a vector of flags at which they are set, in order.
Tensor places_of(Tensor flags, std::string_view stem) {
  const int64_t most = flags.extent(0).bounds().max;
  const Tensor ones = cast(flags, most < INT32_MAX ? DType::i32 : DType::i64);
  const Extent count = flags.builder().measure(
      cast(as_scalar(reduce("sum", ones, {0})), DType::i64), stem, {0, most});
  flags.builder().note_bound(count, flags.extent(0));
  return unary("graft.true_places", flags, {{"count", Shape{count}}});
}

// The coordinates on each axis of `shape` of row-major positions in it.
Tensors coordinates_of(Tensor places, const Shape& shape) {
  Tensors coordinates(shape.size());
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    const Tensor extent = places.builder().number(shape[axis]);
    coordinates[axis] = binary("rem", places, extent);
    places = places / extent;
  }
  coordinates[0] = places;
  return coordinates;
}

Tensor lower_non_zero(Op& op) {
  const Tensor x = op.input(0);
  const Tensor places = places_of(flatten(cast(x, DType::boolean)), "nonzero");
  if (x.rank() == 0) return op.builder().full(DType::i64, {0, places.extent(0)}, 0);
  return stack(coordinates_of(places, x.shape()), 0);
}

Tensor lower_compress(Op& op) {
  const Tensor x = op.has("axis") ? op.input(0) : flatten(op.input(0));
  const int64_t axis = normalize_axis(op.get_int("axis", 0), x.rank());
  const Tensor flags = op.input(1);
  require(flags.dtype() == DType::boolean, "the condition is ", flags.dtype(), ", and needs bool");
  require_rank(flags, 1, "the condition");
  const Extent length = Extent::min(flags.extent(0), x.extent(axis));
  return gather(x, places_of(slice(flags, 0, 0, length), "compress"), axis);
}

Objects lower_unique(Op& op) {
  Builder& builder = op.builder();
  const Tensor x = op.has("axis") ? op.input(0) : flatten(op.input(0));
  const int64_t axis = normalize_axis(op.get_int("axis", 0), x.rank());
  const Extent length = x.extent(axis);
  Tensor groups = unary("rank_rows", as_matrix(move_axis(x, axis, 0), 1));
  const Tensor highest = maximum(as_scalar(reduce("max", groups, {0})), -1);
  const Extent count = builder.measure(highest + 1, "unique", {0, length.bounds().max});
  builder.note_bound(count, length);

  Tensor firsts =
      scatter(broadcast(builder.number(length), {count}), groups, builder.iota(length), "min");
  if (!op.get_flag("sorted", true)) {
    const Tensor order = unary("sort", firsts, {{"axis", 0}, {"largest", false}});
    groups =
        gather(scatter(zeros(builder, count), order, builder.iota(count), "replace"), groups, 0);
    firsts = gather(firsts, order, 0);
  }
  const Tensor counts =
      scatter(zeros(builder, count), groups, builder.full(DType::i64, {length}, 1), "add");
  return {gather(x, firsts, axis), firsts, groups, counts};
}

Tensor lower_non_max_suppression(Op& op) {
  Builder& builder = op.builder();
  Tensor scores = op.input(1);
  require_rank(op.input(0), 3, "the tensor of boxes");
  require_rank(scores, 3, "the tensor of scores");
  Tensor boxes = conform(op.input(0), {scores.extent(0), scores.extent(2), 4});
  if (op.get_flag("center_point_box")) {
    const Tensor centres = slice(boxes, 2, 0, 2);
    const Tensor halves = slice(boxes, 2, 2, 2) / 2;
    boxes = join({centres - halves, centres + halves}, 2);
  }
  const auto setting = [&](size_t index, Tensor fallback) {
    const Tensor given = op.optional_input(index);
    return given && product(given.shape()) != 0 ? as_scalar(given) : fallback;
  };
  const Tensor limit = setting(2, builder.scalar(DType::i64, 0));
  const Tensor lists = builder.add(
      "suppress_boxes",
      {boxes, scores, limit, setting(3, builder.scalar(scores.dtype(), 0)), setting(4, {})});
  const double most = std::clamp<double>(op.number_at(limit, 0).value_or(INT32_MAX), 0, INT32_MAX);
  const Tensor heads =
      most == INT32_MAX
          ? lists
          : slice(lists, 2, 0, Extent::min(lists.extent(2), static_cast<int64_t>(most)));
  const Tensor kept = flatten(heads);

  const Tensor places = places_of(kept >= 0, "boxes");
  Tensors triples = coordinates_of(places, heads.shape());
  triples[2] = gather(kept, places, 0);
  return stack(triples, 1);
}

}  // namespace

Operators selection_operators() {
  return {
      {"Compress", 9, lower_compress},
      {"NonMaxSuppression", 10, lower_non_max_suppression},
      {"NonZero", 9, lower_non_zero},
      {"Unique", 11, lower_unique, "All NaNs are one value, the largest"},
  };
}

}  // namespace graft::onnx
