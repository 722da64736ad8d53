#include "expression/tensor.hpp"

#include <bit>
#include <cmath>

#include "expression/views.hpp"

namespace graft::onnx {
namespace {

// Converting a double that does not fit an integer type is undefined.
double saturate(double number, DType dtype) {
  if (!is_integer(dtype)) return number;
  if (std::isnan(number)) return 0;
  const bool is_signed = is_signed_integer(dtype);
  const double end = std::ldexp(1.0, bit_width(dtype) - (is_signed ? 1 : 0));
  return std::clamp(number, is_signed ? -end : 0, std::nextafter(end, 0.0));
}

}  // namespace

Tensor Builder::add(std::string_view op, const Tensors& inputs, const Attributes& attributes) {
  return {graph_.add(op, {inputs.begin(), inputs.end()}, attributes), *this};
}

Tensor Builder::constant(DType dtype, const Dims& dims, const std::vector<double>& numbers) {
  std::vector<double> fitting = numbers;
  for (double& number : fitting) number = saturate(number, dtype);
  return {graph_.constant(dtype, dims, fitting), *this};
}

Tensor Builder::scalar(DType dtype, double number) {
  Tensor& known = scalars_[{dtype, std::bit_cast<uint64_t>(number)}];
  if (!known) known = constant(dtype, {}, {number});
  return known;
}

Tensor Builder::full(DType dtype, const Shape& shape, double number) {
  return broadcast(scalar(dtype, number), shape);
}

Tensor Builder::integers(const Dims& dims, const Dims& numbers) {
  return {graph_.constant(DType::i64, dims, numbers), *this};
}

Tensor Builder::iota(Extent count) { return add("iota", {}, {{"shape", Shape{count}}}); }

void Builder::plan_table(int64_t rows, int64_t columns) {
  if (columns > 0 && rows > table_entries_left_ / columns) {
    throw unsupported("a table of ", rows, " by ", columns, " takes the model past the limit of ",
                      kMaxTableEntries, " entries");
  }
  table_entries_left_ -= rows * columns;
}

Tensor Operand::beside(const Operand& other) const {
  if (tensor_) return tensor_;
  const DType dtype = other.tensor_.dtype();
  return other.tensor_.builder().scalar(dtype, number_);
}

Tensor unary(std::string_view op, Tensor x, const Attributes& attributes) {
  return x.builder().add(op, {x}, attributes);
}

Tensor binary(std::string_view op, Operand a, Operand b) {
  const Tensor left = a.beside(b);
  return left.builder().add(op, {left, b.beside(a)});
}

Tensor operator+(Operand a, Operand b) { return binary("add", a, b); }
Tensor operator-(Operand a, Operand b) { return binary("sub", a, b); }
Tensor operator*(Operand a, Operand b) { return binary("mul", a, b); }
Tensor operator/(Operand a, Operand b) { return binary("div", a, b); }
Tensor operator<(Operand a, Operand b) { return binary("less", a, b); }
Tensor operator<=(Operand a, Operand b) { return binary("less_equal", a, b); }
Tensor operator>(Operand a, Operand b) { return b < a; }
Tensor operator>=(Operand a, Operand b) { return b <= a; }
Tensor operator&(Operand a, Operand b) { return binary("and", a, b); }
Tensor operator|(Operand a, Operand b) { return binary("or", a, b); }
Tensor operator-(Tensor x) { return unary("neg", x); }
Tensor operator~(Tensor x) { return unary("not", x); }

Tensor equal(Operand a, Operand b) { return binary("equal", a, b); }
Tensor minimum(Operand a, Operand b) { return binary("min", a, b); }
Tensor maximum(Operand a, Operand b) { return binary("max", a, b); }
Tensor pow(Operand base, Operand exponent) { return binary("pow", base, exponent); }
Tensor clamp(Tensor x, Operand low, Operand high) { return minimum(maximum(x, low), high); }

Tensor select(Tensor condition, Operand a, Operand b) {
  return condition.builder().add("select", {condition, a.beside(b), b.beside(a)});
}

Tensor abs(Tensor x) { return unary("abs", x); }
Tensor exp(Tensor x) { return unary("exp", x); }
Tensor log(Tensor x) { return unary("log", x); }
Tensor sqrt(Tensor x) { return unary("sqrt", x); }
Tensor tanh(Tensor x) { return unary("tanh", x); }
Tensor floor(Tensor x) { return unary("floor", x); }
Tensor round(Tensor x) { return unary("round", x); }
Tensor sigmoid(Tensor x) { return unary("sigmoid", x); }
// log(1 + exp(x)), in a form that cannot overflow.
Tensor softplus(Tensor x) { return maximum(x, 0) + unary("log1p", exp(-abs(x))); }
Tensor is_nan(Tensor x) { return ~equal(x, x); }
Tensor is_infinite(Tensor x) { return equal(abs(x), INFINITY); }

Tensor cast(Tensor x, DType to) {
  return !x || x.dtype() == to ? x : unary("cast", x, {{"to", to}});
}

Tensor widen(Tensor x) { return x && is_narrow_float(x.dtype()) ? cast(x, DType::f32) : x; }

Tensor reduce(std::string_view kind, Tensor x, const Dims& axes) {
  if (axes.empty()) return x;
  Dims ascending = normalize_axes(axes, x.rank());
  std::ranges::sort(ascending);
  return unary("reduce", x, {{"kind", kind}, {"axes", ascending}});
}

Tensor position_of_extreme(Tensor x, int64_t axis, bool largest) {
  const Tensor best =
      unary("top_k", x, {{"axis", normalize_axis(axis, x.rank())}, {"k", 1}, {"largest", largest}});
  return {best.producer().output(1), x.builder()};
}

Tensor softmax(Tensor x, int64_t axis) {
  return unary("softmax", x, {{"axis", normalize_axis(axis, x.rank())}});
}

Tensor matmul(Tensor a, Tensor b, Tensor bias) { return a.builder().add("matmul", {a, b, bias}); }

void require_rank(Tensor x, int64_t rank, std::string_view what) {
  require(x.rank() == rank, what, " has the shape ", x.shape(), ", and needs rank ", rank);
}

void require_shape(Tensor x, const Shape& shape, std::string_view what) {
  require(x.shape() == shape, what, " has the shape ", x.shape(), ", and needs ", shape);
}

}  // namespace graft::onnx
