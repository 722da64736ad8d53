#include "file/element_types.hpp"

#include <algorithm>

#include "guards.hpp"

namespace graft::onnx {
namespace {

using enum ElementType::Kind;

// In the order of TensorProto.DataType, from 1.
constexpr ElementType kElementTypes[] = {
    {"float", DType::f32},
    {"uint8", DType::u8},
    {"int8", DType::i8},
    {"uint16", DType::u16},
    {"int16", DType::i16},
    {"int32", DType::i32},
    {"int64", DType::i64},
    {"string", DType::i64, kText},
    {"bool", DType::boolean},
    {"float16", DType::f16},
    {"double", DType::f64},
    {"uint32", DType::u32},
    {"uint64", DType::u64},
    {.name = "complex64", .kind = kUnsupported},
    {.name = "complex128", .kind = kUnsupported},
    {"bfloat16", DType::bf16},
    {"float8e4m3fn", DType::u8, kSmallFloat, 8, {3, 7, 0x7e, 0x7f}},
    {"float8e4m3fnuz", DType::u8, kSmallFloat, 8, {3, 8, 0x7f, 0x80}},
    {"float8e5m2", DType::u8, kSmallFloat, 8, {2, 15, 0x7b, 0x7e, true}},
    {"float8e5m2fnuz", DType::u8, kSmallFloat, 8, {2, 16, 0x7f, 0x80}},
    {"uint4", DType::u8, kSmallInteger, 4},
    {"int4", DType::i8, kSmallInteger, 4},
    {"float4e2m1", DType::u8, kSmallFloat, 4, {1, 1, 7}},
    {"float8e8m0", DType::u8, kPowerOfTwo},
    {"uint2", DType::u8, kSmallInteger, 2},
    {"int2", DType::i8, kSmallInteger, 2},
    {.name = "float6e2m3", .kind = kUnsupported},
    {.name = "float6e3m2", .kind = kUnsupported},
};

}  // namespace

const ElementType& element_type(int64_t number) {
  require(number > 0, "an element type is missing");
  if (number > std::ssize(kElementTypes))
    throw unsupported("element type ", number, " is not supported");
  const ElementType& type = kElementTypes[number - 1];
  if (type.kind == kUnsupported)
    throw unsupported("the element type ", type.name, " is not supported");
  return type;
}

const ElementType& element_type(DType dtype) {
  return *std::ranges::find(kElementTypes, dtype, &ElementType::dtype);
}

const ElementType& text_type() {
  return *std::ranges::find(kElementTypes, kText, &ElementType::kind);
}

DType to_dtype(int64_t number) {
  const ElementType& type = element_type(number);
  if (type.is_coded()) throw unsupported("it cannot give the element type ", type.name);
  return type.dtype;
}

}  // namespace graft::onnx
