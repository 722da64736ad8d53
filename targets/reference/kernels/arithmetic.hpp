// Arithmetic on single numbers. Each element type is computed in the widest of its kind, `double`,
// `int64_t` or `uint64_t`, and storing the result rounds or wraps it.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <string_view>

#include "graft/cxx/dtype.hpp"

namespace graft::reference {

// Calls `body` with a zero of the type that `dtype` is computed in.
void with_wide_type(DType dtype, const auto& body) {
  if (is_float(dtype)) {
    body(double{});
  } else if (is_signed_integer(dtype)) {
    body(int64_t{});
  } else {
    body(uint64_t{});
  }
}

// Signed overflow is undefined, so integers add and multiply without their sign.
template <class Number>
using Wrapping = std::conditional_t<std::integral<Number>, uint64_t, double>;

template <class Number>
bool is_nan(Number x) {
  return std::isnan(static_cast<double>(x));
}

template <class Number>
Number add(Number a, Number b) {
  return static_cast<Number>(static_cast<Wrapping<Number>>(a) + static_cast<Wrapping<Number>>(b));
}

template <class Number>
Number subtract(Number a, Number b) {
  return static_cast<Number>(static_cast<Wrapping<Number>>(a) - static_cast<Wrapping<Number>>(b));
}

template <class Number>
Number multiply(Number a, Number b) {
  return static_cast<Number>(static_cast<Wrapping<Number>>(a) * static_cast<Wrapping<Number>>(b));
}

template <class Number>
Number negate(Number x) {
  return static_cast<Number>(-static_cast<Wrapping<Number>>(x));
}

template <class Number>
Number minimum(Number a, Number b) {
  return a < b || is_nan(a) ? a : b;
}

template <class Number>
Number maximum(Number a, Number b) {
  return a > b || is_nan(a) ? a : b;
}

template <class Number>
Number highest(DType dtype) {
  if constexpr (std::floating_point<Number>) {
    return std::numeric_limits<double>::infinity();
  } else {
    return std::numeric_limits<Number>::max() >> (64 - bit_width(dtype));
  }
}

template <class Number>
Number lowest(DType dtype) {
  if constexpr (std::floating_point<Number>) {
    return -std::numeric_limits<double>::infinity();
  } else {
    return std::numeric_limits<Number>::min() >> (64 - bit_width(dtype));
  }
}

// `value` truncated and saturated to an integer type, with NaN as 0.
template <std::integral Number>
Number saturate(double value, DType dtype) {
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(lowest<Number>(dtype))) return lowest<Number>(dtype);
  if (value >= static_cast<double>(highest<Number>(dtype))) return highest<Number>(dtype);
  return static_cast<Number>(value);
}

// A way to fold numbers into one, by any of the names that attributes have for it.
template <class Number>
struct Fold {
  static Fold named(std::string_view name, DType dtype) {
    if (name == "add" || name == "sum" || name == "mean" || name == "average")
      return {add<Number>, 0};
    if (name == "mul" || name == "prod") return {multiply<Number>, 1};
    if (name == "min") return {minimum<Number>, highest<Number>(dtype)};
    if (name == "max") return {maximum<Number>, lowest<Number>(dtype)};
    throw unsupported("'", name, "' is no known way to combine numbers");
  }

  Number (*combine)(Number, Number);
  Number identity;
};

}  // namespace graft::reference
