// Operators that make a tensor out of attributes or a few numbers.
#include <cmath>

#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

Tensor lower_constant(Op& op) {
  Builder& builder = op.builder();
  if (op.has("sparse_value")) return op.get_tensor("sparse_value");
  if (op.has("value_int")) return builder.integers({}, {op.get_int("value_int")});
  if (op.has("value_ints")) return builder.integers(op.get_ints("value_ints"));
  if (op.has("value_float")) return builder.scalar(DType::f32, op.get_float("value_float"));
  if (op.has("value_floats")) {
    const std::vector<double> numbers = op.get_floats("value_floats");
    return builder.constant(DType::f32, {std::ssize(numbers)}, numbers);
  }
  if (op.has("value_string") || op.has("value_strings"))
    throw unsupported("the element type string is not supported");
  return op.get_tensor("value");
}

Tensor lower_constant_of_shape(Op& op) {
  const Tensor value =
      op.has("value") ? as_scalar(op.get_tensor("value")) : op.builder().scalar(DType::f32, 0);
  return broadcast(value, op.sizes(0));
}

int64_t range_length(Op& op) {
  constexpr double kLongest = 0x1p62;
  require(op.known_float(2) != 0, "the step is 0");
  if (is_float(op.input(0).dtype())) {
    const double count = std::ceil((op.known_float(1) - op.known_float(0)) / op.known_float(2));
    require(count < kLongest, "the range has no end");
    return static_cast<int64_t>(std::max(count, 0.0));
  }
  const int64_t step = op.known_int(2);
  const int64_t low = op.known_int(step > 0 ? 0 : 1);
  const int64_t high = op.known_int(step > 0 ? 1 : 0);
  if (high <= low) return 0;
  // Unsigned, since neither the distance nor the step's magnitude need fit.
  const uint64_t distance = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  const uint64_t stride = step > 0 ? step : -static_cast<uint64_t>(step);
  return static_cast<int64_t>(((distance - 1) / stride) + 1);
}

Tensor open_range(Op& op) {
  const auto exact = [&](size_t index) { return cast(as_scalar(op.input(index)), DType::f64); };
  const Tensor length = cast(unary("ceil", (exact(1) - exact(0)) / exact(2)), DType::i64);
  const Tensor start = widen(as_scalar(op.input(0)));
  const Tensor steps = cast(op.builder().iota(op.sizes_of(maximum(length, 0))[0]), start.dtype());
  return cast(start + steps * widen(as_scalar(op.input(2))), op.input(0).dtype());
}

Tensor lower_range(Op& op) {
  op.ignore({"stash_type"});  // f32 is at least as exact as any choice for the 16-bit types.
  const auto is_known = [&](Tensor operand) { return static_cast<bool>(op.constant(operand)); };
  if (op.builder().is_open() && !std::ranges::all_of(op.inputs(), is_known)) return open_range(op);
  const Tensor steps = op.builder().iota(range_length(op));
  const Tensor start = widen(as_scalar(op.known(op.input(0))));
  const Tensor delta = widen(as_scalar(op.known(op.input(2))));
  return cast(start + cast(steps, start.dtype()) * delta, op.input(0).dtype());
}

Tensor lower_eye_like(Op& op) {
  const Tensor x = op.input(0);
  require_rank(x, 2, "the input");
  const Tensor is_on_diagonal = equal(positions(x, 1) - positions(x, 0), op.get_int("k", 0));
  return cast(is_on_diagonal, op.get_dtype("dtype", x.dtype()));
}

Tensor lower_one_hot(Op& op) {
  Tensor indices = cast(op.input(0), DType::i64);
  const double depth = std::trunc(op.known_float(1));
  require(depth >= 1 && depth < 0x1p62, "the depth is ", depth);
  const Tensor values = op.input(2);
  require_shape(values, {2}, "the pair of values");
  const int64_t axis = op.get_int("axis", -1);
  if (op.opset() >= 11) indices = select(indices < 0, indices + depth, indices);
  const Tensor classes =
      along(op.builder().iota(static_cast<int64_t>(depth)), axis, indices.rank() + 1);
  return select(equal(unsqueeze(indices, axis), classes), slice_at(values, 0, 1),
                slice_at(values, 0, 0));
}

}  // namespace

Operators generator_operators() {
  return {
      {"Constant", 1, lower_constant}, {"ConstantOfShape", 9, lower_constant_of_shape},
      {"EyeLike", 9, lower_eye_like},  {"OneHot", 9, lower_one_hot},
      {"Range", 11, lower_range},
  };
}

}  // namespace graft::onnx
