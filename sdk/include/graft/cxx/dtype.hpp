// Element types, and access to elements whose type is known only at run time.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "graft/base.h"
#include "graft/cxx/error.hpp"
#include "graft/cxx/half.hpp"

namespace graft {

enum class DType : graft_dtype {
  boolean = GRAFT_BOOL,
  i8 = GRAFT_I8,
  i16 = GRAFT_I16,
  i32 = GRAFT_I32,
  i64 = GRAFT_I64,
  u8 = GRAFT_U8,
  u16 = GRAFT_U16,
  u32 = GRAFT_U32,
  u64 = GRAFT_U64,
  f16 = GRAFT_F16,
  bf16 = GRAFT_BF16,
  f32 = GRAFT_F32,
  f64 = GRAFT_F64,
};

inline constexpr std::array<std::pair<DType, std::string_view>, 13> kDTypeNames{{
    {DType::boolean, "bool"},
    {DType::i8, "i8"},
    {DType::i16, "i16"},
    {DType::i32, "i32"},
    {DType::i64, "i64"},
    {DType::u8, "u8"},
    {DType::u16, "u16"},
    {DType::u32, "u32"},
    {DType::u64, "u64"},
    {DType::f16, "f16"},
    {DType::bf16, "bf16"},
    {DType::f32, "f32"},
    {DType::f64, "f64"},
}};

constexpr graft_dtype to_c(DType dtype) { return static_cast<graft_dtype>(dtype); }
constexpr int bit_width(DType dtype) { return static_cast<int>((to_c(dtype) >> 8) & 0xff); }
constexpr int byte_width(DType dtype) { return bit_width(dtype) / 8; }
constexpr bool is_signed_integer(DType dtype) { return (to_c(dtype) & 0xff) == 0; }
constexpr bool is_unsigned_integer(DType dtype) { return (to_c(dtype) & 0xff) == 1; }
constexpr bool is_integer(DType dtype) {
  return is_signed_integer(dtype) || is_unsigned_integer(dtype);
}
constexpr bool is_float(DType dtype) { return (to_c(dtype) & 0xff) == 2 || dtype == DType::bf16; }

constexpr std::string_view to_string(DType dtype) {
  for (const auto& [known, name] : kDTypeNames) {
    if (known == dtype) return name;
  }
  return "unknown";
}

constexpr std::optional<DType> parse_dtype(std::string_view text) {
  for (const auto& [dtype, name] : kDTypeNames) {
    if (name == text) return dtype;
  }
  return std::nullopt;
}

// The element type that a C++ arithmetic type stores.
template <class T>
  requires std::is_arithmetic_v<T>
inline constexpr DType dtype_of =
    std::is_same_v<T, bool>
        ? DType::boolean
        : static_cast<DType>(0x10000 | (sizeof(T) << 11) |
                             (std::is_floating_point_v<T> ? 2 : int{std::is_unsigned_v<T>}));

// Reads one element and converts it as static_cast does, so it has to fit `Number`.
template <class Number>
Number load_element(DType dtype, const void* elements, int64_t index) {
  const auto at = [&]<class T>(T) { return static_cast<const T*>(elements)[index]; };
  switch (dtype) {
    case DType::boolean: return static_cast<Number>(at(uint8_t{}) != 0);
    case DType::i8: return static_cast<Number>(at(int8_t{}));
    case DType::i16: return static_cast<Number>(at(int16_t{}));
    case DType::i32: return static_cast<Number>(at(int32_t{}));
    case DType::i64: return static_cast<Number>(at(int64_t{}));
    case DType::u8: return static_cast<Number>(at(uint8_t{}));
    case DType::u16: return static_cast<Number>(at(uint16_t{}));
    case DType::u32: return static_cast<Number>(at(uint32_t{}));
    case DType::u64: return static_cast<Number>(at(uint64_t{}));
    case DType::f16: return static_cast<Number>(from_f16_bits(at(uint16_t{})));
    case DType::bf16: return static_cast<Number>(from_bf16_bits(at(uint16_t{})));
    case DType::f32: return static_cast<Number>(at(float{}));
    case DType::f64: return static_cast<Number>(at(double{}));
  }
  throw internal_error("unknown element type ", to_c(dtype));
}

// Writes one element. A floating-point `value` has to fit an integer `dtype`.
template <class Number>
void store_element(DType dtype, void* elements, int64_t index, Number value) {
  const auto put = [&]<class T>(T element) { static_cast<T*>(elements)[index] = element; };
  switch (dtype) {
    case DType::boolean: return put(static_cast<uint8_t>(value != Number{}));
    case DType::i8: return put(static_cast<int8_t>(value));
    case DType::i16: return put(static_cast<int16_t>(value));
    case DType::i32: return put(static_cast<int32_t>(value));
    case DType::i64: return put(static_cast<int64_t>(value));
    case DType::u8: return put(static_cast<uint8_t>(value));
    case DType::u16: return put(static_cast<uint16_t>(value));
    case DType::u32: return put(static_cast<uint32_t>(value));
    case DType::u64: return put(static_cast<uint64_t>(value));
    case DType::f16: return put(to_f16_bits(static_cast<double>(value)));
    case DType::bf16: return put(to_bf16_bits(static_cast<double>(value)));
    case DType::f32: return put(static_cast<float>(value));
    case DType::f64: return put(static_cast<double>(value));
  }
  throw internal_error("unknown element type ", to_c(dtype));
}

// A static shape, or any other list of integers.
using Dims = std::vector<int64_t>;

// The host bounds every tensor's size, so this cannot overflow for a shape that came from it.
inline int64_t element_count(const Dims& dims) {
  int64_t count = 1;
  for (const int64_t extent : dims) count *= extent;
  return count;
}

}  // namespace graft
