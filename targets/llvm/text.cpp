#include "llvm/text.hpp"

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <vector>

namespace graft::llvmgen {
namespace {

using kernelgen::Op;

bool is_native_float(DType dtype) { return dtype == DType::f32 || dtype == DType::f64; }
int register_width(DType dtype) { return dtype == DType::boolean ? 1 : bit_width(dtype); }

std::string vector_of(std::string_view element, int64_t lanes) {
  return lanes == 1 ? std::string(element) : concat("<", lanes, " x ", element, ">");
}

// As in the names of overloaded intrinsics: v8f32.
std::string mangled(Type type) {
  return concat(type.lanes == 1 ? "" : concat("v", type.lanes),
                is_native_float(type.dtype) ? "f" : "i", bit_width(type.dtype));
}

// LLVM spells a float's constant as the bits of the double with the same value.
uint64_t float_bits_as_double(uint32_t bits) {
  const auto number = std::bit_cast<float>(bits);
  if (!std::isnan(number)) return std::bit_cast<uint64_t>(static_cast<double>(number));
  // A conversion would make a signalling NaN quiet.
  return (uint64_t{bits >> 31} << 63) | (uint64_t{0x7ff} << 52) | (uint64_t{bits & 0x7fffff} << 29);
}

std::string scalar_constant(DType dtype, int64_t bits) {
  if (dtype == DType::boolean) return (bits & 1) != 0 ? "true" : "false";
  const int unused = 64 - bit_width(dtype);
  if (!is_native_float(dtype)) return concat((bits << unused) >> unused);
  std::array<char, 16> digits{};
  const uint64_t wide =
      dtype == DType::f32 ? float_bits_as_double(static_cast<uint32_t>(bits)) : bits;
  return "0x" +
         std::string(digits.data(),
                     std::to_chars(digits.data(), digits.data() + digits.size(), wide, 16).ptr);
}

std::string_view by_kind(DType dtype, std::string_view real, std::string_view with_sign,
                         std::string_view without_sign) {
  if (is_float(dtype)) return real;
  return is_signed_integer(dtype) ? with_sign : without_sign;
}

std::string_view mnemonic(Op op, DType dtype) {
  switch (op) {
    case Op::add: return by_kind(dtype, "fadd", "add", "add");
    case Op::sub: return by_kind(dtype, "fsub", "sub", "sub");
    case Op::mul: return by_kind(dtype, "fmul", "mul", "mul");
    case Op::div: return by_kind(dtype, "fdiv", "sdiv", "udiv");
    case Op::rem: return by_kind(dtype, "frem", "srem", "urem");
    case Op::bit_and: return "and";
    case Op::bit_or: return "or";
    case Op::bit_xor: return "xor";
    case Op::shift_left: return "shl";
    case Op::shift_right: return is_signed_integer(dtype) ? "ashr" : "lshr";
    case Op::equal: return by_kind(dtype, "fcmp oeq", "icmp eq", "icmp eq");
    case Op::less: return by_kind(dtype, "fcmp olt", "icmp slt", "icmp ult");
    case Op::less_equal: return by_kind(dtype, "fcmp ole", "icmp sle", "icmp ule");
    default: throw internal_error("op ", static_cast<int>(op), " does not take two operands");
  }
}

}  // namespace

std::string llvm_type(Type type) {
  if (!is_native_float(type.dtype))
    return vector_of(concat("i", register_width(type.dtype)), type.lanes);
  return vector_of(type.dtype == DType::f32 ? "float" : "double", type.lanes);
}

LlvmValue LlvmValue::constant(Type type, int64_t bits) {
  const std::string scalar = scalar_constant(type.dtype, bits);
  return {type, type.lanes == 1 ? scalar
                                : concat("splat (", llvm_type({type.dtype, 1}), " ", scalar, ")")};
}

std::string to_string(const LlvmValue& value) {
  return concat(llvm_type(value.type), " ", value.name);
}

LlvmValue LlvmBody::arithmetic(Op op, const LlvmValue& a, const LlvmValue& b) {
  return value(a.type, mnemonic(op, a.type.dtype), " ", a, ", ", b.name);
}

LlvmValue LlvmBody::compare(Op op, const LlvmValue& a, const LlvmValue& b) {
  return {{DType::boolean, a.type.lanes}, arithmetic(op, a, b).name};
}

LlvmValue LlvmBody::select(const LlvmValue& condition, const LlvmValue& a, const LlvmValue& b) {
  return value(a.type, "select ", condition, ", ", a, ", ", b);
}

LlvmValue LlvmBody::change_type(std::string_view instruction, const LlvmValue& x, DType to) {
  const Type type{to, x.type.lanes};
  return value(type, instruction, " ", x, " to ", llvm_type(type));
}

LlvmValue LlvmBody::convert(const LlvmValue& x, DType to) {
  const DType from = x.type.dtype;
  const Type type{to, x.type.lanes};
  const std::string halves = vector_of("half", type.lanes);
  if (from == DType::f16) {
    const LlvmValue wide =
        value(type, "fpext ", halves, " ", value({}, "bitcast ", x, " to ", halves).name, " to ",
              llvm_type(type));
    // Or LLVM would move arithmetic into halves, which it then computes lane by lane.
    return intrinsic("arithmetic.fence", std::array{wide});
  }
  if (to == DType::f16)
    return value(type, "bitcast ", halves, " ", value({}, "fptrunc ", x, " to ", halves).name,
                 " to ", llvm_type(type));
  if (to == DType::boolean)
    return value(type, is_float(from) ? "fcmp une " : "icmp ne ", x, ", ",
                 LlvmValue::constant(x.type, 0).name);
  if (is_float(from) && !is_float(to))
    return change_type(is_signed_integer(to) ? "fptosi" : "fptoui", x, to);
  if (is_float(to) && !is_float(from))
    return change_type(is_signed_integer(from) ? "sitofp" : "uitofp", x, to);
  if (register_width(to) == register_width(from)) return {type, x.name};
  if (register_width(to) < register_width(from))
    return change_type(is_float(to) ? "fptrunc" : "trunc", x, to);
  return change_type(by_kind(from, "fpext", "sext", "zext"), x, to);
}

LlvmValue LlvmBody::call(Type result, const std::string& function,
                         std::span<const LlvmValue> operands) {
  std::string types;
  std::string arguments;
  for (const LlvmValue& operand : operands) {
    const std::string_view comma = types.empty() ? "" : ", ";
    arguments += concat(comma, operand);
    types += concat(comma, llvm_type(operand.type));
  }
  declarations_.insert(
      concat("declare ", llvm_type(result), " @", function, "(", types, ") nounwind"));
  return value(result, "call ", llvm_type(result), " @", function, "(", arguments, ")");
}

LlvmValue LlvmBody::intrinsic(std::string_view name, std::span<const LlvmValue> operands) {
  return call(operands[0].type, concat("llvm.", name, ".", mangled(operands[0].type)), operands);
}

LlvmValue LlvmBody::library_call(std::string_view name, std::span<const LlvmValue> operands) {
  const Type type = operands[0].type;
  std::vector<LlvmValue> results;
  for (int64_t lane = 0; lane < type.lanes; ++lane) {
    std::vector<LlvmValue> scalars;
    for (const LlvmValue& operand : operands) scalars.push_back(extract(operand, lane));
    results.push_back(
        call({type.dtype, 1}, concat(name, type.dtype == DType::f32 ? "f" : ""), scalars));
  }
  return assemble(results);
}

LlvmValue LlvmBody::lanes_below(const LlvmValue& count, int64_t lanes) {
  std::string numbers;
  for (int64_t lane = 0; lane < lanes; ++lane)
    numbers += concat(lane == 0 ? "<" : ", ", "i32 ", lane);
  return compare(Op::less, {{DType::i32, lanes}, numbers + ">"},
                 splat(convert(count, DType::i32), lanes));
}

LlvmValue LlvmBody::load_first(Type type, const std::string& pointer, const LlvmValue& count) {
  const LlvmValue mask = lanes_below(count, type.lanes);
  const std::string function = concat(llvm_type(type), " @llvm.masked.load.", mangled(type), ".p0");
  declarations_.insert(concat("declare ", function, "(ptr, i32, ", llvm_type(mask.type), ", ",
                              llvm_type(type), ")"));
  return value(type, "call ", function, "(ptr ", pointer, ", i32 ", byte_width(type.dtype), ", ",
               mask, ", ", llvm_type(type), " zeroinitializer)");
}

void LlvmBody::store_first(const LlvmValue& vector, const std::string& pointer,
                           const LlvmValue& count) {
  const LlvmValue mask = lanes_below(count, vector.type.lanes);
  const std::string function = concat("void @llvm.masked.store.", mangled(vector.type), ".p0");
  declarations_.insert(concat("declare ", function, "(", llvm_type(vector.type), ", ptr, i32, ",
                              llvm_type(mask.type), ")"));
  line("call ", function, "(", vector, ", ptr ", pointer, ", i32 ", byte_width(vector.type.dtype),
       ", ", mask, ")");
}

LlvmValue LlvmBody::extract(const LlvmValue& vector, int64_t lane) {
  return vector.type.lanes == 1
             ? vector
             : value({vector.type.dtype, 1}, "extractelement ", vector, ", i32 ", lane);
}

LlvmValue LlvmBody::assemble(std::span<const LlvmValue> scalars) {
  if (scalars.size() == 1) return scalars[0];
  LlvmValue vector{{scalars[0].type.dtype, std::ssize(scalars)}, "poison"};
  for (size_t lane = 0; lane < scalars.size(); ++lane)
    vector = value(vector.type, "insertelement ", vector, ", ", scalars[lane], ", i32 ", lane);
  return vector;
}

LlvmValue LlvmBody::splat(const LlvmValue& scalar, int64_t lanes) {
  const LlvmValue empty{{scalar.type.dtype, lanes}, "poison"};
  const LlvmValue first = value(empty.type, "insertelement ", empty, ", ", scalar, ", i32 0");
  return value(empty.type, "shufflevector ", first, ", ", empty, ", <", lanes,
               " x i32> zeroinitializer");
}

LlvmValue LlvmBody::shuffle(const LlvmValue& a, const LlvmValue& b,
                            std::span<const int32_t> lanes) {
  const int64_t width = a.type.lanes;
  if (width == 1 || lanes.size() == 1) {
    std::vector<LlvmValue> scalars;
    for (const int32_t lane : lanes) scalars.push_back(extract(lane < width ? a : b, lane % width));
    return assemble(scalars);
  }
  std::string mask;
  for (const int32_t lane : lanes) mask += concat(mask.empty() ? "" : ", ", "i32 ", lane);
  return value({a.type.dtype, std::ssize(lanes)}, "shufflevector ", a, ", ", b, ", <", lanes.size(),
               " x i32> <", mask, ">");
}

}  // namespace graft::llvmgen
