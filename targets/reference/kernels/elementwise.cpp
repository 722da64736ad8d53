// Ops whose every result depends on one element of each operand, composites among them.
#include <functional>
#include <numbers>

#include "call.hpp"
#include "kernels/arithmetic.hpp"

namespace graft::reference {
namespace {

template <class Number>
void map_as(Call& call, const std::function<Number(Number)>& function) {
  const Tensor& x = call.input(0);
  const Tensor& y = call.output();
  for (const int64_t i : call.range(y.size())) y.set(i, function(x.get<Number>(i)));
}

void map_floats(Call& call, const std::function<double(double)>& function) {
  map_as<double>(call, function);
}

template <double (*Function)(double)>
void map_with(Call& call) {
  map_floats(call, Function);
}

void map_numbers(Call& call, const auto& function) {
  with_wide_type(call.input(0).dtype(),
                 [&]<class Number>(Number) { map_as<Number>(call, function); });
}

template <class Number>
[[gnu::noinline]] void zip_as(Call& call, Number (*function)(Number, Number)) {
  const Tensor& y = call.output();
  Broadcast a(call.input(0), y.dims());
  Broadcast b(call.input(1), y.dims());
  for (const int64_t i : call.range(y.size()))
    y.set(i, function(a.next<Number>(), b.next<Number>()));
}

template <class Function>
void zip_numbers(Call& call, Function /*function*/) {
  with_wide_type(call.input(0).dtype(), [&]<class Number>(Number) {
    zip_as<Number>(call, [](Number a, Number b) { return static_cast<Number>(Function{}(a, b)); });
  });
}

template <class Function>
void zip_bits(Call& call, Function /*function*/) {
  zip_as<uint64_t>(call, [](uint64_t a, uint64_t b) -> uint64_t { return Function{}(a, b); });
}

double absolute(double x) { return std::fabs(x); }
int64_t absolute(int64_t x) { return x < 0 ? negate(x) : x; }
uint64_t absolute(uint64_t x) { return x; }

double divide(double a, double b) { return a / b; }
uint64_t divide(uint64_t a, uint64_t b) { return b == 0 ? 0 : a / b; }
int64_t divide(int64_t a, int64_t b) {
  if (b == 0) return 0;
  return b == -1 ? negate(a) : a / b;
}

double remainder_of(double a, double b) { return std::fmod(a, b); }
uint64_t remainder_of(uint64_t a, uint64_t b) { return b == 0 ? 0 : a % b; }
int64_t remainder_of(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

double power(double base, double exponent) { return std::pow(base, exponent); }
uint64_t power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) result *= base;
  }
  return result;
}
int64_t power(int64_t base, int64_t exponent) {
  // For 1 and -1 only the exponent's parity counts, and losing its sign keeps that.
  if (exponent < 0 && base != 1 && base != -1) return 0;
  return static_cast<int64_t>(power(static_cast<uint64_t>(base), static_cast<uint64_t>(exponent)));
}

// A narrower type needs no rule of its own: its bits fall off as the result is stored.
uint64_t shift_left(uint64_t x, uint64_t bits) { return bits < 64 ? x << bits : 0; }
uint64_t shift_right(uint64_t x, uint64_t bits) { return bits < 64 ? x >> bits : 0; }

void invert(Call& call) {
  const uint64_t mask = call.output().dtype() == DType::boolean ? 1 : ~uint64_t{0};
  map_as<uint64_t>(call, [&](uint64_t x) { return x ^ mask; });
}

void select(Call& call) {
  const Tensor& y = call.output();
  Broadcast condition(call.input(0), y.dims());
  Cursor a = Cursor::broadcasting(call.input(1).dims(), y.dims());
  Cursor b = Cursor::broadcasting(call.input(2).dims(), y.dims());
  for (const int64_t i : call.range(y.size())) {
    const int64_t in_a = a.next();
    const int64_t in_b = b.next();
    if (condition.next<bool>()) {
      y.copy(i, call.input(1), in_a);
    } else {
      y.copy(i, call.input(2), in_b);
    }
  }
}

void set_saturated(const Tensor& y, int64_t index, double value) {
  if (is_signed_integer(y.dtype())) {
    y.set(index, saturate<int64_t>(value, y.dtype()));
  } else {
    y.set(index, saturate<uint64_t>(value, y.dtype()));
  }
}

void cast(Call& call) {
  const Tensor& x = call.input(0);
  const Tensor& y = call.output();
  with_wide_type(x.dtype(), [&]<class Number>(Number) {
    for (const int64_t i : call.range(y.size())) {
      const auto value = x.get<Number>(i);
      if (y.dtype() == DType::f16 || y.dtype() == DType::bf16) {
        y.set<double>(i, static_cast<float>(value));
      } else if (is_float(x.dtype()) && is_integer(y.dtype())) {
        set_saturated(y, i, static_cast<double>(value));
      } else {
        y.set(i, value);
      }
    }
  });
}

double clamp(double x, double low, double high) { return minimum(maximum(x, low), high); }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double silu(double x) { return x * sigmoid(x); }
double hard_swish(double x) { return x * clamp((x / 6) + 0.5, 0, 1); }
double exact_gelu(double x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2)); }
double tanh_gelu(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * x * x * x))));
}

void relu(Call& call) {
  map_numbers(call, []<class Number>(Number x) { return maximum(x, Number{}); });
}

void clip(Call& call) {
  const double low = call.get_float("min");
  const double high = call.get_float("max");
  map_floats(call, [&](double x) { return clamp(x, low, high); });
}

void leaky_relu(Call& call) {
  const double alpha = call.get_float("alpha");
  map_floats(call, [&](double x) { return x < 0 ? alpha * x : x; });
}

void hard_sigmoid(Call& call) {
  const double alpha = call.get_float("alpha");
  const double beta = call.get_float("beta");
  map_floats(call, [&](double x) { return clamp((alpha * x) + beta, 0, 1); });
}

void gelu(Call& call) {
  map_floats(call, call.get_string("approximation") == "tanh" ? tanh_gelu : exact_gelu);
}

void quantize(Call& call) {
  const Tensor& x = call.input(0);
  const Tensor& y = call.output();
  Broadcast scale(call.input(1), y.dims());
  Broadcast zero_point(call.input(2), y.dims());
  for (const int64_t i : call.range(y.size())) {
    // A quotient that is a tie in f32 is a tie, although more bits would say otherwise.
    double quotient = x.get(i) / scale.next();
    if (x.dtype() != DType::f64) quotient = static_cast<float>(quotient);
    set_saturated(y, i, std::nearbyint(quotient) + zero_point.next());
  }
}

void dequantize(Call& call) {
  const Tensor& x = call.input(0);
  const Tensor& y = call.output();
  Broadcast scale(call.input(1), y.dims());
  Broadcast zero_point(call.input(2), y.dims());
  for (const int64_t i : call.range(y.size())) {
    const auto steps =
        static_cast<int32_t>(subtract(x.get<int64_t>(i), zero_point.next<int64_t>()));
    y.set(i, steps * scale.next());
  }
}

}  // namespace

KernelTable elementwise_kernels() {
  return {
      {"neg", [](Call& call) { map_numbers(call, [](auto x) { return negate(x); }); }},
      {"abs", [](Call& call) { map_numbers(call, [](auto x) { return absolute(x); }); }},
      {"exp", map_with<::exp>},
      {"expm1", map_with<::expm1>},
      {"log", map_with<::log>},
      {"log1p", map_with<::log1p>},
      {"sqrt", map_with<::sqrt>},
      {"erf", map_with<::erf>},
      {"tanh", map_with<::tanh>},
      {"sin", map_with<::sin>},
      {"cos", map_with<::cos>},
      {"tan", map_with<::tan>},
      {"asin", map_with<::asin>},
      {"acos", map_with<::acos>},
      {"atan", map_with<::atan>},
      {"sinh", map_with<::sinh>},
      {"cosh", map_with<::cosh>},
      {"asinh", map_with<::asinh>},
      {"acosh", map_with<::acosh>},
      {"atanh", map_with<::atanh>},
      {"floor", map_with<::floor>},
      {"ceil", map_with<::ceil>},
      {"round", map_with<::nearbyint>},
      {"add", [](Call& call) { zip_numbers(call, [](auto a, auto b) { return add(a, b); }); }},
      {"sub", [](Call& call) { zip_numbers(call, [](auto a, auto b) { return subtract(a, b); }); }},
      {"mul", [](Call& call) { zip_numbers(call, [](auto a, auto b) { return multiply(a, b); }); }},
      {"div", [](Call& call) { zip_numbers(call, [](auto a, auto b) { return divide(a, b); }); }},
      {"rem",
       [](Call& call) { zip_numbers(call, [](auto a, auto b) { return remainder_of(a, b); }); }},
      {"pow", [](Call& call) { zip_numbers(call, [](auto a, auto b) { return power(a, b); }); }},
      {"min", [](Call& call) { zip_numbers(call, [](auto a, auto b) { return minimum(a, b); }); }},
      {"max", [](Call& call) { zip_numbers(call, [](auto a, auto b) { return maximum(a, b); }); }},
      {"not", invert},
      {"and", [](Call& call) { zip_bits(call, std::bit_and()); }},
      {"or", [](Call& call) { zip_bits(call, std::bit_or()); }},
      {"xor", [](Call& call) { zip_bits(call, std::bit_xor()); }},
      {"shift_left", [](Call& call) { zip_as(call, shift_left); }},
      {"shift_right", [](Call& call) { zip_as(call, shift_right); }},
      {"equal", [](Call& call) { zip_numbers(call, std::equal_to()); }},
      {"less", [](Call& call) { zip_numbers(call, std::less()); }},
      {"less_equal", [](Call& call) { zip_numbers(call, std::less_equal()); }},
      {"select", select},
      {"cast", cast},
      {"relu", relu},
      {"clip", clip},
      {"leaky_relu", leaky_relu},
      {"sigmoid", map_with<sigmoid>},
      {"silu", map_with<silu>},
      {"hard_sigmoid", hard_sigmoid},
      {"hard_swish", map_with<hard_swish>},
      {"gelu", gelu},
      {"quantize", quantize},
      {"dequantize", dequantize},
  };
}

}  // namespace graft::reference
