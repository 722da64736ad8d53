#include "cpu/codegen/instructions.hpp"

#include <array>
#include <bit>

namespace graft::cpu {

using kernelgen::Op;
using llvmgen::llvm_type;
using llvmgen::LlvmValue;

LlvmValue Instructions::lanes_of(const Value& x, int64_t first, int64_t count, int64_t step) {
  std::vector<int32_t> picked(count);
  for (int64_t i = 0; i < count; ++i)
    picked[i] = static_cast<int32_t>(std::min(first + (i * step), x.type.lanes - 1));
  return body_.shuffle(x, x, picked);
}

LlvmValue Instructions::dot(const Value& a, const Value& b, const Value& sums) {
  const int64_t lanes = sums.type.lanes;
  const auto whole = std::max<int64_t>(4, static_cast<int64_t>(std::bit_ceil<uint64_t>(lanes)));
  if (whole != lanes) {
    const int64_t factors = a.type.lanes / lanes * whole;
    const Value wide_a = lanes_of(a, 0, factors);
    const Value wide_b = lanes_of(b, 0, factors);
    return lanes_of(dot(wide_a, wide_b, lanes_of(sums, 0, whole)), 0, lanes);
  }
  const std::optional<Value> named = named_dot(a, b, sums);
  return named ? *named : spelt_dot(a, b, sums);
}

std::optional<LlvmValue> Instructions::named_dot(const Value& a, const Value& b,
                                                 const Value& sums) {
  const DType left = a.type.dtype;
  const int64_t bits = bit_width(sums.type.dtype) * sums.type.lanes;
  if (sums.type.dtype == DType::i16) {
    if (!processor_.has(bits == 128 ? "ssse3" : bits == 256 ? "avx2" : "avx512bw"))
      return std::nullopt;
    const char* name = bits == 128   ? "llvm.x86.ssse3.pmadd.ub.sw.128"
                       : bits == 256 ? "llvm.x86.avx2.pmadd.ub.sw"
                                     : "llvm.x86.avx512.pmaddubs.w.512";
    return body_.arithmetic(Op::add, body_.call(sums.type, name, std::array{a, b}), sums);
  }
  if (!processor_.is_x86()) {
    const bool is_signed = left == DType::i8;
    if (bits != 128 || byte_width(left) != 1 || !processor_.has(is_signed ? "dotprod" : "i8mm"))
      return std::nullopt;
    return body_.call(sums.type,
                      concat("llvm.aarch64.neon.", is_signed ? "sdot" : "usdot", ".v4i32.v16i8"),
                      std::array{sums, a, b});
  }
  if (left == DType::bf16 && processor_.has("avx512bf16")) {
    const std::string halves = concat('<', a.type.lanes, " x bfloat>");
    const auto as_halves = [&](const Value& x) {
      return concat(halves, ' ', body_.value({}, "bitcast ", x, " to ", halves).name);
    };
    const std::string function =
        concat(llvm_type(sums.type), " @llvm.x86.avx512bf16.dpbf16ps.", bits);
    body_.declare(concat(function, '(', llvm_type(sums.type), ", ", halves, ", ", halves, ')'));
    const std::string first = as_halves(a);
    return body_.value(sums.type, "call ", function, '(', sums, ", ", first, ", ", as_halves(b),
                       ')');
  }
  const bool has_vnni = processor_.has("avx512vnni") || (bits < 512 && processor_.has("avxvnni"));
  if (has_vnni && (left == DType::u8 || left == DType::i16)) {
    return body_.call(sums.type,
                      concat("llvm.x86.avx512.vpdp", left == DType::u8 ? "busd." : "wssd.", bits),
                      std::array{sums, body_.bitcast(a, sums.type), body_.bitcast(b, sums.type)});
  }
  if (left != DType::i16 || (bits > 128 && !processor_.has(bits == 256 ? "avx2" : "avx512bw")))
    return std::nullopt;
  const char* name = bits == 128   ? "llvm.x86.sse2.pmadd.wd"
                     : bits == 256 ? "llvm.x86.avx2.pmadd.wd"
                                   : "llvm.x86.avx512.pmaddw.d.512";
  return body_.arithmetic(Op::add, body_.call(sums.type, name, std::array{a, b}), sums);
}

LlvmValue Instructions::spelt_dot(const Value& a, const Value& b, const Value& sums) {
  const auto widened = [&](const Value& x) {
    if (x.type.dtype != DType::bf16) return body_.convert(x, sums.type.dtype);
    const Value bits = body_.convert({{DType::u16, x.type.lanes}, x.name}, DType::u32);
    return body_.bitcast(body_.arithmetic(Op::shift_left, bits, Value::constant(bits.type, 16)),
                         {DType::f32, x.type.lanes});
  };
  const Value left = widened(a);
  const Value products = body_.arithmetic(Op::mul, left, widened(b));
  const int64_t group = a.type.lanes / sums.type.lanes;
  Value total = sums;
  for (int64_t i = 0; i < group; ++i)
    total = body_.arithmetic(Op::add, total, lanes_of(products, i, sums.type.lanes, group));
  return total;
}

LlvmValue Instructions::matrix_dot(const Value& a, const Value& b, const Value& sums) {
  if (processor_.has("i8mm"))
    return body_.call(sums.type, "llvm.aarch64.neon.usmmla.v4i32.v16i8", std::array{sums, a, b});
  constexpr int32_t kDepth = 8;
  std::vector<int32_t> rows;
  std::vector<int32_t> columns;
  for (int32_t lane = 0; lane < 4 * kDepth; ++lane) {
    rows.push_back((lane / kDepth / 2 * kDepth) + (lane % kDepth));
    columns.push_back(lane % (2 * kDepth));
  }
  const Value left = body_.shuffle(a, a, rows);
  return spelt_dot(left, body_.shuffle(b, b, columns), sums);
}

LlvmValue Instructions::look_up(const std::string& table, const Value& indices, DType dtype) {
  constexpr int64_t kRegister = 64;
  const int64_t lanes = indices.type.lanes;
  const auto load = [&](int64_t count, const Value& offset) {
    const Value pointer = body_.value({}, "getelementptr i8, ptr ", table, ", ", offset);
    return body_.value({dtype, count}, "load ", llvm_type({dtype, count}), ", ptr ", pointer.name,
                       ", align 1");
  };
  if (processor_.has("avx512vbmi") && lanes > 2 && lanes <= kRegister) {
    const Value all = lanes_of(indices, 0, kRegister);
    const auto in_half = [&](int64_t first) {
      const Value low = load(kRegister, Value::constant({}, first));
      const Value high = load(kRegister, Value::constant({}, first + kRegister));
      return lanes_of(
          body_.call(low.type, "llvm.x86.avx512.vpermi2var.qi.512", std::array{low, all, high}), 0,
          lanes);
    };
    const Value is_low = body_.compare(Op::less_equal, indices, Value::constant(indices.type, 127));
    const Value low = in_half(0);
    return body_.select(is_low, low, in_half(2 * kRegister));
  }
  std::vector<Value> found;
  found.reserve(lanes);
  for (int64_t lane = 0; lane < lanes; ++lane)
    found.push_back(load(1, body_.convert(body_.extract(indices, lane), DType::i64)));
  return body_.assemble(found);
}

}  // namespace graft::cpu
