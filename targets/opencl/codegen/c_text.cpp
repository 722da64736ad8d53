#include "opencl/codegen/c_text.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <numeric>
#include <vector>

#include "graft/cxx/error.hpp"

namespace graft::opencl {
namespace {

bool is_native_float(DType dtype) { return dtype == DType::f32 || dtype == DType::f64; }
int register_bits(DType dtype) { return dtype == DType::boolean ? 32 : bit_width(dtype); }

DType integer_of(int bits, bool is_signed) {
  switch (bits) {
    case 8: return is_signed ? DType::i8 : DType::u8;
    case 16: return is_signed ? DType::i16 : DType::u16;
    case 32: return is_signed ? DType::i32 : DType::u32;
    default: return is_signed ? DType::i64 : DType::u64;
  }
}

std::string scalar_type(DType dtype) {
  if (is_native_float(dtype)) return dtype == DType::f32 ? "float" : "double";
  constexpr std::array<std::string_view, 4> kNames{"char", "short", "int", "long"};
  const bool is_signed = is_signed_integer(dtype) || dtype == DType::boolean;
  return concat(is_signed ? "" : "u",
                kNames.at(std::countr_zero(static_cast<unsigned>(register_bits(dtype))) - 3));
}

template <class Real, class Bits>
std::string real_constant(Bits bits, std::string_view type, std::string_view suffix) {
  const auto number = std::bit_cast<Real>(bits);
  if (!std::isfinite(number))
    return concat("as_", type, "(", bits, sizeof(Bits) == 8 ? "UL)" : "U)");
  std::array<char, 32> digits{};
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), std::abs(number),
                            std::chars_format::hex)
                  .ptr;
  const std::string size = concat("0x", std::string_view(digits.data(), end), suffix);
  return std::signbit(number) ? concat("(-", size, ")") : size;
}

std::string scalar_constant(DType dtype, int64_t bits) {
  if (dtype == DType::boolean) return (bits & 1) != 0 ? "(-1)" : "0";
  if (dtype == DType::f32) return real_constant<float>(static_cast<uint32_t>(bits), "float", "f");
  if (dtype == DType::f64) return real_constant<double>(static_cast<uint64_t>(bits), "double", "");
  const uint64_t used = static_cast<uint64_t>(bits) & (UINT64_MAX >> (64 - bit_width(dtype)));
  return concat("((", scalar_type(dtype), ")", used, bit_width(dtype) == 64 ? "UL)" : "U)");
}

// C's own conversion, lane by lane.
CValue numeric_cast(const CValue& x, DType to) {
  const Type type{to, x.type.lanes};
  if (c_type(type) == c_type(x.type)) return {type, x.text};
  return {type, type.lanes == 1 ? concat("((", c_type(type), ")", x, ")")
                                : concat("convert_", c_type(type), "(", x, ")")};
}

// The result of comparing two of `operands`, as a bool.
CValue from_comparison(Type operands, const std::string& text) {
  if (operands.lanes == 1) return {{DType::boolean, 1}, concat("(-(", text, "))")};
  const Type mask{integer_of(register_bits(operands.dtype), true), operands.lanes};
  return numeric_cast({mask, concat("(", text, ")")}, DType::boolean);
}

std::string swizzle(const CValue& vector, std::span<const int32_t> lanes) {
  if (vector.type.lanes == 1) return splat(vector, std::ssize(lanes)).text;
  std::string text = vector.text + ".s";
  for (const int32_t lane : lanes) text += "0123456789abcdef"[lane];
  return text;
}

}  // namespace

std::string_view symbol_of(Op op) {
  switch (op) {
    case Op::add: return " + ";
    case Op::sub: return " - ";
    case Op::mul: return " * ";
    case Op::div: return " / ";
    case Op::rem: return " % ";
    case Op::bit_and: return " & ";
    case Op::bit_or: return " | ";
    case Op::bit_xor: return " ^ ";
    case Op::shift_left: return " << ";
    case Op::shift_right: return " >> ";
    case Op::equal: return " == ";
    case Op::less: return " < ";
    case Op::less_equal: return " <= ";
    default: throw internal_error("op ", static_cast<int>(op), " does not take two operands");
  }
}

int64_t padded_lanes(int64_t lanes) {
  if (lanes > 16) throw internal_error("OpenCL C has no vector of ", lanes, " lanes");
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(lanes)));
}

std::string lanes_suffix(int64_t lanes) { return lanes == 1 ? "" : concat(padded_lanes(lanes)); }

std::string c_type(Type type) { return scalar_type(type.dtype) + lanes_suffix(type.lanes); }

CValue constant(Type type, int64_t bits) {
  return splat({{type.dtype, 1}, scalar_constant(type.dtype, bits)}, type.lanes);
}

CValue arithmetic(Op op, const CValue& a, const CValue& b) {
  const Type type = a.type;
  if (is_native_float(type.dtype)) return {type, concat("(", a, symbol_of(op), b, ")")};
  // Signed overflow is undefined, also after a narrow scalar has been promoted to int.
  const bool wraps = op == Op::add || op == Op::sub || op == Op::mul || op == Op::shift_left;
  const int bits = register_bits(type.dtype);
  if (type.lanes == 1) {
    const std::string wide = !wraps ? "" : bits == 64 ? "(ulong)" : "(uint)";
    return {type, concat("((", c_type(type), ")(", wide, a, symbol_of(op), wide, b, "))")};
  }
  const Type computed{wraps ? integer_of(bits, false) : type.dtype, type.lanes};
  const std::string text =
      concat("(", bitcast(a, computed), symbol_of(op), bitcast(b, computed), ")");
  return bitcast({computed, text}, type);
}

CValue compare(Op op, const CValue& a, const CValue& b) {
  // True is -1, which is below false.
  const bool is_reversed = a.type.dtype == DType::boolean;
  return from_comparison(a.type, concat(is_reversed ? b : a, symbol_of(op), is_reversed ? a : b));
}

CValue select(const CValue& condition, const CValue& a, const CValue& b) {
  const CValue mask = condition.type.lanes == 1
                          ? condition
                          : numeric_cast(condition, integer_of(register_bits(a.type.dtype), true));
  return {a.type, concat("(", mask, " ? ", a, " : ", b, ")")};
}

CValue convert(const CValue& x, DType to) {
  if (to == DType::boolean) return from_comparison(x.type, concat(x, " != ", constant(x.type, 0)));
  if (x.type.dtype != DType::boolean) return numeric_cast(x, to);
  return numeric_cast({x.type, concat("(-", x, ")")}, to);
}

CValue bitcast(const CValue& x, Type type) {
  return {type, c_type(type) == c_type(x.type) ? x.text : concat("as_", c_type(type), "(", x, ")")};
}

CValue splat(const CValue& scalar, int64_t lanes) {
  const Type type{scalar.type.dtype, lanes};
  return lanes == 1 ? scalar : CValue{type, concat("((", c_type(type), ")(", scalar, "))")};
}

CValue shuffle(const CValue& a, const CValue& b, std::span<const int32_t> lanes) {
  const Type type{a.type.dtype, std::ssize(lanes)};
  const auto width = static_cast<int32_t>(a.type.lanes);
  std::vector<int32_t> padded(lanes.begin(), lanes.end());
  padded.resize(padded_lanes(type.lanes), lanes.back());
  if (std::ranges::max(padded) < width) return {type, swizzle(a, padded)};
  std::vector<CValue> scalars;
  scalars.reserve(lanes.size());
  for (const int32_t lane : lanes)
    scalars.push_back(take_lanes(lane < width ? a : b, lane % width, 1));
  return assemble(scalars);
}

CValue take_lanes(const CValue& vector, int64_t first, int64_t count) {
  if (count == vector.type.lanes) return vector;
  std::vector<int32_t> lanes(count);
  std::iota(lanes.begin(), lanes.end(), first);
  return {{vector.type.dtype, count}, swizzle(vector, lanes)};
}

CValue assemble(std::span<const CValue> pieces) {
  if (pieces.size() == 1) return pieces[0];
  Type type{pieces[0].type.dtype, 0};
  std::string list;
  for (const CValue& piece : pieces) {
    list += concat(list.empty() ? "" : ", ", piece);
    type.lanes += piece.type.lanes;
  }
  for (int64_t lane = type.lanes; lane < padded_lanes(type.lanes); ++lane)
    list += concat(", ", pieces.back());
  return {type, concat("((", c_type(type), ")(", list, "))")};
}

}  // namespace graft::opencl
