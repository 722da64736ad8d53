// Elementwise arithmetic, comparison, logic and conversion.
#include <cmath>

#include "expression/small_types.hpp"
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

// The name of an op as a template argument.
template <size_t Size>
struct OpName {
  constexpr OpName(const char (&name)[Size]) { std::copy_n(name, Size, text); }
  char text[Size]{};
};

// Before opset 7, the second operand is lined up with the first at `axis`.
Tensor second_operand(Op& op) {
  const Tensor b = op.input(1);
  if (op.opset() >= 7) return b;
  const bool is_placed = op.get_flag("broadcast") && op.has("axis");
  const int64_t axis = op.get_int("axis", 0);
  if (!is_placed || product(b.shape()) == 1) return b;
  const int64_t rank = op.input(0).rank();
  const int64_t trailing = rank - normalize_axis(axis, rank) - b.rank();
  require(trailing >= 0, "the shape ", b.shape(), " does not fit at axis ", axis);
  return reshape(b, b.shape() + Shape(trailing, Extent(1)));
}

template <OpName Name>
Tensor lower_unary(Op& op) {
  return unary(Name.text, op.input(0));
}

template <OpName Name>
Tensor lower_binary(Op& op) {
  return binary(Name.text, op.input(0), second_operand(op));
}

template <OpName Name>
Tensor lower_variadic(Op& op) {
  Tensor result;
  for (const Tensor x : op.inputs()) result = result ? binary(Name.text, result, x) : x;
  return result;
}

// The result has the type of the base, whatever that of the exponent.
Tensor lower_pow(Op& op) {
  const Tensor base = op.input(0);
  const Tensor exponent = second_operand(op);
  const DType common = [&] {
    if (base.dtype() == exponent.dtype()) return base.dtype();
    if (is_integer(base.dtype())) return is_integer(exponent.dtype()) ? DType::i64 : DType::f64;
    return base.dtype() == DType::f64 || exponent.dtype() == DType::f64 ? DType::f64 : DType::f32;
  }();
  return cast(pow(cast(base, common), cast(exponent, common)), base.dtype());
}

Tensor lower_mod(Op& op) {
  const Tensor divisor = op.input(1);
  const Tensor rest = binary("rem", op.input(0), divisor);
  if (op.get_flag("fmod") || is_unsigned_integer(rest.dtype())) return rest;
  const Tensor signs_differ = ((rest < 0) & (divisor > 0)) | ((rest > 0) & (divisor < 0));
  const Tensor floored = select(signs_differ, rest + divisor, rest);
  if (!is_float(rest.dtype())) return floored;
  return select(equal(rest, 0), select(divisor < 0, op.builder().scalar(rest.dtype(), -0.0), 0),
                floored);
}

Tensor lower_sign(Op& op) {
  const Tensor x = op.input(0);
  return select(x > 0, 1, select(x < 0, -1, x));
}

Tensor lower_erf(Op& op) {
  const Tensor x = op.input(0);
  return cast(unary("erf", is_integer(x.dtype()) ? cast(x, DType::f64) : x), x.dtype());
}

DType unsigned_like(DType dtype) {
  switch (bit_width(dtype)) {
    case 8: return DType::u8;
    case 16: return DType::u16;
    case 32: return DType::u32;
    default: return DType::u64;
  }
}

Tensor lower_bit_shift(Op& op) {
  require(op.has("direction"), "the attribute 'direction' is missing");
  const bool is_left = op.get_choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  const std::string_view shift = is_left ? "shift_left" : "shift_right";
  const Tensor x = op.input(0);
  if (!is_signed_integer(x.dtype())) return binary(shift, x, op.input(1));
  // As bits, a negative distance is a long one, which leaves 0.
  const auto shifted = [&](Tensor y) {
    const DType bits = unsigned_like(x.dtype());
    return cast(binary(shift, cast(y, bits), cast(op.input(1), bits)), x.dtype());
  };
  return is_left ? shifted(x) : select(x < 0, ~shifted(~x), shifted(x));
}

Tensor lower_is_inf(Op& op) {
  const Tensor x = op.input(0);
  const bool positive = op.get_flag("detect_positive", true);
  const bool negative = op.get_flag("detect_negative", true);
  if (positive && negative) return is_infinite(x);
  if (positive || negative) return equal(x, positive ? INFINITY : -INFINITY);
  return op.builder().full(DType::boolean, x.shape(), 0);
}

Tensor convert(Tensor x, DType to) {
  if (!is_float(x.dtype()) || !is_integer(to)) return cast(x, to);
  // The standard leaves open what a float becomes that does not fit. In ONNX Runtime it goes by way
  // of a wider signed type, and wraps.
  if (to == DType::u64) return select(x < 0, cast(cast(x, DType::i64), to), cast(x, to));
  const bool is_wide = to == DType::i64 || to == DType::u32;
  return cast(cast(x, is_wide ? DType::i64 : DType::i32), to);
}

Objects cast_to(Op& op, const ElementType& to) {
  using enum ElementType::Kind;
  const bool saturates = op.get_flag("saturate", true);
  const std::string_view rounding = op.get_choice("round_mode", {"up", "down", "nearest"});
  const ElementType* from = op.object(0).coded;
  op.read_codes();
  if (from == &to) return {{op.input(0), from}};
  const Tensor x = from ? decode(op.input(0), *from) : op.input(0);
  if (to.kind == kText) throw unsupported("it cannot write numbers as text");
  if (to.kind == kSmallFloat) return {{encode_float(x, to, saturates), &to}};
  if (to.kind == kPowerOfTwo) return {{encode_power_of_two(x, rounding, saturates), &to}};
  if (to.kind != kSmallInteger) return {{convert(x, to.dtype), &to}};
  // The standard's tests have 0 for a float that does not fit, which its text leaves open.
  const Tensor whole = is_float(x.dtype()) ? cast(x, DType::i32) : x;
  const Tensor y = wrap_to_bits(cast(whole, to.dtype), to.bits);
  return {{is_float(x.dtype()) ? select(equal(cast(y, DType::i32), whole), y, 0) : y, &to}};
}

Objects lower_cast_like(Op& op) {
  const ElementType* coded = op.object(1).coded;
  return cast_to(op, coded ? *coded : element_type(op.input(1).dtype()));
}

Tensor lower_bit_cast(Op& op) {
  const Tensor x = op.input(0);
  const DType to = op.get_dtype("to");
  const bool has_bool = x.dtype() == DType::boolean || to == DType::boolean;
  if (!has_bool) return unary("bitcast", x, {{"to", to}});
  require(bit_width(x.dtype()) == bit_width(to), x.dtype(), " and ", to, " differ in width");
  return cast(x, to);
}

Tensor lower_where(Op& op) { return select(op.input(0), op.input(1), op.input(2)); }

}  // namespace

Operators arithmetic_operators() {
  return {
      {"Abs", 6, lower_unary<"abs">},
      {"Acos", 7, lower_unary<"acos">},
      {"Acosh", 9, lower_unary<"acosh">},
      {"Add", 6, lower_binary<"add">},
      {"And", 1, lower_binary<"and">},
      {"Asin", 7, lower_unary<"asin">},
      {"Asinh", 9, lower_unary<"asinh">},
      {"Atan", 7, lower_unary<"atan">},
      {"Atanh", 9, lower_unary<"atanh">},
      {"BitCast", 26, lower_bit_cast},
      {"BitShift", 11, lower_bit_shift},
      {"BitwiseAnd", 18, lower_binary<"and">},
      {"BitwiseNot", 18, lower_unary<"not">},
      {"BitwiseOr", 18, lower_binary<"or">},
      {"BitwiseXor", 18, lower_binary<"xor">},
      {"Cast", 6, [](Op& op) { return cast_to(op, op.get_type("to")); }},
      {"CastLike", 15, lower_cast_like},
      {"Ceil", 6, lower_unary<"ceil">},
      {"Cos", 7, lower_unary<"cos">},
      {"Cosh", 9, lower_unary<"cosh">},
      {"Div", 6, lower_binary<"div">, "An integer divided by zero is 0"},
      {"Equal", 1, lower_binary<"equal">},
      {"Erf", 9, lower_erf},
      {"Exp", 6, lower_unary<"exp">},
      {"Expm1", 29, lower_unary<"expm1">},
      {"Floor", 6, lower_unary<"floor">},
      {"Greater", 1, [](Op& op) { return op.input(0) > second_operand(op); }},
      {"GreaterOrEqual", 12, [](Op& op) { return op.input(0) >= op.input(1); }},
      {"IsInf", 10, lower_is_inf},
      {"IsNaN", 9, [](Op& op) { return is_nan(op.input(0)); }},
      {"Less", 1, lower_binary<"less">},
      {"LessOrEqual", 12, lower_binary<"less_equal">},
      {"Log", 6, lower_unary<"log">},
      {"Log1p", 29, lower_unary<"log1p">},
      {"Max", 6, lower_variadic<"max">},
      {"Mean", 6, widened([](Op& op) { return lower_variadic<"add">(op) / op.input_count(); })},
      {"Min", 6, lower_variadic<"min">},
      {"Mod", 10, lower_mod},
      {"Mul", 6, lower_binary<"mul">},
      {"Neg", 6, lower_unary<"neg">},
      {"Not", 1, lower_unary<"not">},
      {"Or", 1, lower_binary<"or">},
      {"Pow", 1, lower_pow},
      {"Reciprocal", 6, [](Op& op) { return 1 / op.input(0); }},
      {"Round", 11, lower_unary<"round">},
      {"Sign", 9, lower_sign},
      {"Sin", 7, lower_unary<"sin">},
      {"Sinh", 9, lower_unary<"sinh">},
      {"Sqrt", 6, lower_unary<"sqrt">},
      {"Sub", 6, lower_binary<"sub">},
      {"Sum", 6, widened(lower_variadic<"add">)},
      {"Tan", 7, lower_unary<"tan">},
      {"Tanh", 6, lower_unary<"tanh">},
      {"Where", 9, lower_where},
      {"Xor", 1, lower_binary<"xor">},
  };
}

}  // namespace graft::onnx
