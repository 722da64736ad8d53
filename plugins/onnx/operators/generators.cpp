// Operators that make a tensor out of attributes or a few numbers.
#include <cmath>

#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

Object read_constant(Op& op) {
  Builder& builder = op.builder();
  if (op.has("sparse_value")) return op.get_tensor("sparse_value");
  if (op.has("value_int")) return builder.integers({}, {op.get_int("value_int")});
  if (op.has("value_ints")) return builder.integers(op.get_ints("value_ints"));
  if (op.has("value_float")) return builder.scalar(DType::f32, op.get_float("value_float"));
  if (op.has("value_floats")) {
    const std::vector<double> numbers = op.get_floats("value_floats");
    return builder.constant(DType::f32, {std::ssize(numbers)}, numbers);
  }
  if (op.has("value_strings")) return op.get_texts("value_strings");
  if (op.has("value_string")) return {as_scalar(op.get_texts("value_string").tensor), &text_type()};
  return op.get_tensor("value");
}

Objects lower_constant_of_shape(Op& op) {
  Object value = op.has("value") ? op.get_tensor("value") : op.builder().scalar(DType::f32, 0);
  value.tensor = broadcast(as_scalar(value.tensor), op.sizes(0));
  return {value};
}

int64_t range_length(Tensor start, Tensor limit, Tensor delta) {
  constexpr double kLongest = 0x1p62;
  const auto real = [](Tensor x) { return x.to_vector<double>()[0]; };
  require(real(delta) != 0, "the step is 0");
  if (is_float(start.dtype())) {
    const double count = std::ceil((real(limit) - real(start)) / real(delta));
    require(count < kLongest, "the range has no end");
    return static_cast<int64_t>(std::max(count, 0.0));
  }
  const int64_t step = delta.to_vector<int64_t>()[0];
  const int64_t low = (step > 0 ? start : limit).to_vector<int64_t>()[0];
  const int64_t high = (step > 0 ? limit : start).to_vector<int64_t>()[0];
  if (high <= low) return 0;
  // Unsigned, since neither the distance nor the step's magnitude need fit.
  const uint64_t distance = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  const uint64_t stride = step > 0 ? step : -static_cast<uint64_t>(step);
  return static_cast<int64_t>(((distance - 1) / stride) + 1);
}

Tensor lower_range(Op& op) {
  op.ignore({"stash_type"});  // f32 is at least as exact as any choice for the 16-bit types.
  const auto operand = [&](size_t index) {
    return op.builder().fold(as_scalar(op.setting(op.input(index))));
  };
  const Tensors given{operand(0), operand(1),
                      op.has_input(2) ? operand(2) : op.builder().scalar(op.input(0).dtype(), 1)};
  const auto measured = [&] {
    const auto exact = [&](size_t index) { return cast(given[index], DType::f64); };
    return op.sizes_of(maximum(cast(ceil((exact(1) - exact(0)) / exact(2)), DType::i64), 0))[0];
  };
  const bool is_known = std::ranges::all_of(given, &Value::is_constant);
  const Tensor steps =
      op.builder().iota(is_known ? range_length(given[0], given[1], given[2]) : measured());
  const Tensor start = widen(given[0]);
  return cast(start + cast(steps, start.dtype()) * widen(given[2]), given[0].dtype());
}

Tensor lower_eye_like(Op& op) {
  const Tensor x = op.input(0);
  require_rank(x, 2, "the input");
  const Tensor is_on_diagonal = equal(positions(x, 1) - positions(x, 0), op.get_int("k", 0));
  return cast(is_on_diagonal, op.get_dtype("dtype", x.dtype()));
}

Tensor lower_one_hot(Op& op) {
  Tensor indices = cast(op.input(0), DType::i64);
  const Extent depth = op.sizes_of(cast(as_scalar(op.input(1)), DType::i64))[0];
  op.builder().require_at_most(1, depth, "the depth has to be positive");
  const Tensor values = with_shape(op.input(2), {2}, "the pair of values");
  const int64_t axis = op.get_int("axis", -1);
  if (op.opset() >= 11)
    indices = select(indices < 0, indices + op.builder().number(depth), indices);
  const Tensor classes = along(op.builder().iota(depth), axis, indices.rank() + 1);
  return select(equal(unsqueeze(indices, axis), classes), slice_at(values, 0, 1),
                slice_at(values, 0, 0));
}

}  // namespace

Operators generator_operators() {
  return {
      {"Constant", 1, [](Op& op) { return Objects{read_constant(op)}; }},
      {"ConstantOfShape", 9, lower_constant_of_shape},
      {"EyeLike", 9, lower_eye_like},
      {"OneHot", 9, lower_one_hot},
      {"Range", 11, lower_range},
      {"com.microsoft.Range", 1, lower_range},
  };
}

}  // namespace graft::onnx
