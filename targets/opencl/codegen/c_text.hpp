// Expressions of OpenCL C for the loop IR's types and operations.
//
// - A vector is widened to a power of two by repeating its last lane, so that spare lanes compute
//   nothing that a real one does not.
// - A bool is an int that is 0 or -1, as OpenCL's comparisons of vectors give.
// - f16 and bf16 are their bits in a ushort, so that no extension is needed.
#pragma once

#include <span>
#include <string>

#include "kernelgen/ir/kernel.hpp"

namespace graft::opencl {

using kernelgen::Op;
using kernelgen::Type;

// " + " and its like.
std::string_view symbol_of(Op op);

int64_t padded_lanes(int64_t lanes);
// "4" for `vload4` and its like; nothing for one lane.
std::string lanes_suffix(int64_t lanes);
std::string c_type(Type type);

// Its text can stand as any operand.
struct CValue {
  Type type;
  std::string text;
};

inline const std::string& to_string(const CValue& value) { return value.text; }

// All results are parenthesised where they need it.
CValue constant(Type type, int64_t bits);
CValue arithmetic(Op op, const CValue& a, const CValue& b);
CValue compare(Op op, const CValue& a, const CValue& b);
CValue select(const CValue& condition, const CValue& a, const CValue& b);
// Not for f16, which goes through memory.
CValue convert(const CValue& x, DType to);
CValue bitcast(const CValue& x, Type to);
CValue splat(const CValue& scalar, int64_t lanes);
CValue shuffle(const CValue& a, const CValue& b, std::span<const int32_t> lanes);
// `count` is a power of two.
CValue take_lanes(const CValue& vector, int64_t first, int64_t count);
// The pieces have a power of two of lanes each, and the last has one unless they add up to such.
CValue assemble(std::span<const CValue> pieces);

}  // namespace graft::opencl
