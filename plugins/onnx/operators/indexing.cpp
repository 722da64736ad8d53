// Gathers and scatters. Each index is checked against its own axis before it joins a flat one.
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

Tensor lower_gather(Op& op) {
  const Tensor x = op.input(0);
  const Tensor indices = op.input(1);
  const int64_t axis = normalize_axis(op.get_int("axis", 0), x.rank());
  if (!indices.is_constant() || !is_signed_integer(indices.dtype()))
    return gather(x, indices, axis);
  return reshape(take(x, indices.to_vector<int64_t>(), axis),
                 subshape(x.shape(), 0, axis) + indices.shape() + subshape(x.shape(), axis + 1));
}

Tensor lower_gather_elements(Op& op) {
  return gather_elements(op.input(0), op.input(1), op.get_int("axis", 0));
}

// `x` with its first `count` axes as one.
Tensor as_rows(Tensor x, int64_t count) {
  return reshape(x, Shape{product(subshape(x.shape(), 0, count))} + subshape(x.shape(), count));
}

Tensor lower_gather_nd(Op& op) {
  const Tensor x = op.input(0);
  Tensor indices = op.input(1);
  const int64_t batch_rank = op.get_int("batch_dims", 0);
  require(batch_rank >= 0 && batch_rank < indices.rank(), "batch_dims ", batch_rank,
          " does not fit ", x.shape(), " and ", indices.shape());
  indices = with_shape(indices,
                       subshape(x.shape(), 0, batch_rank) + subshape(indices.shape(), batch_rank),
                       "the tensor of indices");
  const int64_t indexed_end = (indices.extent(-1) + batch_rank).number();
  const Shape indexed = subshape(x.shape(), batch_rank, indexed_end);
  Tensor rows = flat_index(indices, indexed);
  for (int64_t axis = 0; axis < batch_rank; ++axis) {
    rows = rows + positions(rows, axis) *
                      op.builder().number(product(subshape(x.shape(), axis + 1, indexed_end)));
  }
  return gather(as_rows(x, indexed_end), rows, 0);
}

// Each row's mean with its updates. Integers are divided before they are added, which cannot
// overflow, and round down.
Tensor scatter_mean(Tensor x, Tensor rows, Tensor updates) {
  Builder& builder = x.builder();
  const Tensor counts = scatter(builder.full(DType::i64, {x.extent(0)}, 1), rows,
                                builder.full(DType::i64, rows.shape(), 1), "add");
  const DType exact = is_float(x.dtype())       ? DType::f64
                      : x.dtype() == DType::u64 ? DType::u64
                                                : DType::i64;
  const Tensor divisors = along(cast(counts, exact), 0, x.rank());
  const Tensor first = cast(x, exact);
  const Tensor others = cast(updates, exact);
  const Tensor other_divisors = gather(divisors, rows, 0);
  const auto total = [&](std::string_view part) {
    return scatter(binary(part, first, divisors), rows, binary(part, others, other_divisors),
                   "add");
  };
  if (exact == DType::f64) {
    const Tensor sums = scatter(first, rows, others, "add");
    return cast(select(is_infinite(sums), total("div"), sums / divisors), x.dtype());
  }
  const Tensor rest = total("rem");
  const Tensor is_rounded_up = binary("rem", rest, divisors) < 0;
  return cast(total("div") + rest / divisors - cast(is_rounded_up, exact), x.dtype());
}

Tensor scatter_with_reduction(Op& op, Tensor x, Tensor rows, Tensor updates) {
  const std::string_view reduction =
      op.get_choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (reduction == "none") return scatter(x, rows, updates, "replace");
  if (x.dtype() == DType::boolean) {
    require(reduction != "mean", "bool has no mean");
    const bool is_any = reduction == "add" || reduction == "max";
    return cast(scatter(cast(x, DType::u8), rows, cast(updates, DType::u8), is_any ? "max" : "min"),
                DType::boolean);
  }
  return reduction == "mean" ? scatter_mean(x, rows, updates)
                             : scatter(x, rows, updates, reduction);
}

Tensor lower_scatter_elements(Op& op) {
  const Tensor x = op.input(0);
  const Tensor indices = op.input(1);
  const Tensor updates = conform(op.input(2), indices.shape());
  const Tensor cells = flat_element_index(indices, op.get_int("axis", 0), x.shape());
  return reshape(scatter_with_reduction(op, flatten(x), flatten(cells), flatten(updates)),
                 x.shape());
}

Tensor lower_scatter_nd(Op& op) {
  const Tensor x = op.input(0);
  const Tensor indices = op.input(1);
  const int64_t depth = indices.extent(-1).is_number()
                            ? indices.dim(-1)
                            : x.rank() + indices.rank() - 1 - op.input(2).rank();
  const Tensor rows = flat_index(indices, subshape(x.shape(), 0, depth));
  const Tensor updates = conform(op.input(2), rows.shape() + subshape(x.shape(), depth));
  return reshape(
      scatter_with_reduction(op, as_rows(x, depth), flatten(rows), as_rows(updates, rows.rank())),
      x.shape());
}

Tensor lower_tensor_scatter(Op& op) {
  const Tensor cache = op.input(0);
  const int64_t axis = normalize_axis(op.get_int("axis", -2), cache.rank());
  require(axis > 0, "the axis cannot be that of the batch");
  const Tensor update = with_shape(
      op.input(1), with_extent(cache.shape(), axis, op.input(1).extent(axis)), "the update");

  const int64_t row_rank = axis + 1;
  const Shape row_shape = subshape(update.shape(), 0, row_rank);
  Tensor targets = along(op.builder().iota(update.extent(axis)), axis, row_rank);
  if (op.has_input(2))
    targets = targets +
              along(with_shape(op.input(2), {cache.extent(0)}, "the list of places"), 0, row_rank);
  if (op.get_choice("mode", {"linear", "circular"}) == "circular")
    targets = binary("rem", targets, op.builder().number(cache.extent(axis)));
  const Tensor rows =
      flat_element_index(broadcast(targets, row_shape), axis, subshape(cache.shape(), 0, row_rank));
  return reshape(
      scatter(as_rows(cache, row_rank), flatten(rows), as_rows(update, row_rank), "replace"),
      cache.shape());
}

Tensor lower_reverse_sequence(Op& op) {
  const Tensor x = op.input(0);
  const int64_t time_axis = op.get_int("time_axis", 0);
  const int64_t batch_axis = op.get_int("batch_axis", 1);
  normalize_axes({time_axis, batch_axis}, 2);
  const Shape leading = subshape(x.shape(), 0, 2);
  const Tensor lengths =
      along(with_shape(op.input(1), {x.extent(batch_axis)}, "the list of lengths"), batch_axis, 2);
  const Tensor time = along(op.builder().iota(x.extent(time_axis)), time_axis, 2);
  const Tensor source = broadcast(select(time < lengths, lengths - 1 - time, time), leading);
  return gather(as_rows(x, 2), flat_element_index(source, time_axis, leading), 0);
}

}  // namespace

Operators indexing_operators() {
  return {
      {"Gather", 1, lower_gather},
      {"GatherElements", 11, lower_gather_elements},
      {"GatherND", 11, lower_gather_nd},
      {"ReverseSequence", 10, lower_reverse_sequence},
      {"Scatter", 9, lower_scatter_elements},
      {"ScatterElements", 11, lower_scatter_elements},
      {"ScatterND", 11, lower_scatter_nd},
      {"TensorScatter", 24, lower_tensor_scatter},
  };
}

}  // namespace graft::onnx
