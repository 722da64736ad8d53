// This reads the wire format with protozero, so that running an artifact never loads libprotobuf.
#include "files/tensor_proto.hpp"

#include <algorithm>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <span>
#include <utility>

namespace graft::cli {
namespace {

using protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

// The field numbers of TensorProto in onnx.proto.
enum Field : uint32_t {
  kDims = 1,
  kDataType = 2,
  kSegment = 3,
  kFloatData = 4,
  kInt32Data = 5,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUint64Data = 11,
  kExternalData = 13,
};

struct ElementType {
  int32_t data_type;
  DType dtype;
  Field field;  // Where the elements are, unless they are raw. 16-bit floats are there as bits.
};

constexpr std::array<ElementType, 13> kElementTypes{{
    {1, DType::f32, kFloatData},
    {2, DType::u8, kInt32Data},
    {3, DType::i8, kInt32Data},
    {4, DType::u16, kInt32Data},
    {5, DType::i16, kInt32Data},
    {6, DType::i32, kInt32Data},
    {7, DType::i64, kInt64Data},
    {9, DType::boolean, kInt32Data},
    {10, DType::f16, kInt32Data},
    {11, DType::f64, kDoubleData},
    {12, DType::u32, kUint64Data},
    {13, DType::u64, kUint64Data},
    {16, DType::bf16, kInt32Data},
}};

void expect_wire_type(const pbf_reader& message, Wire wire) {
  if (message.wire_type() != wire) {
    throw invalid_input("it is not an ONNX TensorProto: field ", message.tag(),
                        " has the wrong type");
  }
}

std::string_view read_bytes(pbf_reader& message) {
  expect_wire_type(message, Wire::length_delimited);
  const protozero::data_view bytes = message.get_view();
  return {bytes.data(), bytes.size()};
}

// Appends the bits of a repeated field's numbers, which a writer may have packed or not.
void read_numbers(pbf_reader& message, Wire wire, Dims& numbers) {
  const auto append = [&](const auto& packed) {
    for (const auto number : packed) numbers.push_back(static_cast<int64_t>(number));
  };
  if (message.wire_type() == Wire::length_delimited) {
    if (wire == Wire::fixed32) return append(message.get_packed_fixed32());
    if (wire == Wire::fixed64) return append(message.get_packed_fixed64());
    return append(message.get_packed_uint64());
  }
  expect_wire_type(message, wire);
  if (wire == Wire::fixed32) return numbers.push_back(message.get_fixed32());
  numbers.push_back(wire == Wire::fixed64 ? message.get_sfixed64() : message.get_int64());
}

struct Fields {
  std::string_view name;
  Dims shape;
  int32_t data_type = 0;
  std::optional<std::string_view> raw;
  std::array<Dims, kUint64Data + 1> typed;  // By field number.
};

void read_fields(std::string_view file, Fields& fields) {
  pbf_reader message(file.data(), file.size());
  while (message.next()) {
    switch (const uint32_t field = message.tag()) {
      case kName: fields.name = read_bytes(message); break;
      case kRawData: fields.raw = read_bytes(message); break;
      case kDims: read_numbers(message, Wire::varint, fields.shape); break;
      case kFloatData: read_numbers(message, Wire::fixed32, fields.typed[field]); break;
      case kDoubleData: read_numbers(message, Wire::fixed64, fields.typed[field]); break;
      case kInt32Data:
      case kInt64Data:
      case kUint64Data: read_numbers(message, Wire::varint, fields.typed[field]); break;
      case kDataType:
        expect_wire_type(message, Wire::varint);
        fields.data_type = message.get_int32();
        break;
      case kSegment:
      case kExternalData:
        throw invalid_input("it is not a whole ONNX TensorProto with its elements inside");
      default: message.skip();
    }
  }
}

const ElementType& element_type_of(const Fields& fields) {
  if (fields.data_type == 0) throw invalid_input("it is not an ONNX TensorProto: it has no type");
  const auto* type = std::ranges::find(kElementTypes, fields.data_type, &ElementType::data_type);
  if (type == kElementTypes.end()) {
    throw invalid_input("no model takes its element type, ONNX's number ", fields.data_type);
  }
  return *type;
}

Tensor from_raw(DType dtype, const Dims& shape, std::string_view raw) {
  const int64_t needed = checked_byte_count(dtype, shape);
  if (std::ssize(raw) != needed) {
    throw invalid_input(dtype, shape, " takes ", needed, " bytes, but it holds ", raw.size());
  }
  const auto bytes = std::as_bytes(std::span(raw));
  Tensor array{.dtype = dtype, .dims = shape, .bytes = {bytes.begin(), bytes.end()}};
  normalize_booleans(array);
  return array;
}

Tensor from_numbers(DType dtype, const Dims& shape, const Dims& numbers) {
  const int width = byte_width(dtype);
  const int64_t needed = checked_byte_count(dtype, shape) / width;
  if (std::ssize(numbers) != needed) {
    throw invalid_input(dtype, shape, " has ", needed, " elements, but it holds ", numbers.size());
  }
  Tensor array = checked_zeros(dtype, shape);
  for (int64_t index = 0; index < needed; ++index) {
    if (is_float(dtype)) {
      std::memcpy(&array.bytes[index * width], &numbers[index], width);
      continue;
    }
    array.set(index, numbers[index]);
    if (dtype != DType::boolean && array.at<int64_t>(index) != numbers[index]) {
      throw invalid_input("element ", index, " is ", numbers[index], ", which is no ", dtype);
    }
  }
  return array;
}

}  // namespace

bool resembles_tensor_proto(std::string_view file) {
  // The keys of `dims`, of packed `dims` and of `data_type`.
  return file.starts_with('\x08') || file.starts_with('\x0a') || file.starts_with('\x10');
}

std::optional<ArrayType> peek_tensor_proto(std::string_view start) {
  Fields fields;
  try {
    read_fields(start, fields);
  } catch (const protozero::exception&) {  // NOLINT(bugprone-empty-catch): it is cut on purpose.
  }
  if (fields.data_type == 0 || fields.shape.empty()) return std::nullopt;
  return ArrayType{element_type_of(fields).dtype, fields.shape};
}

TensorProto parse_tensor_proto(std::string_view file) try {
  Fields fields;
  read_fields(file, fields);
  const ElementType& type = element_type_of(fields);
  return {std::string(fields.name),
          fields.raw ? from_raw(type.dtype, fields.shape, *fields.raw)
                     : from_numbers(type.dtype, fields.shape, fields.typed[type.field])};
} catch (const protozero::exception&) {
  throw invalid_input("it is truncated, or not an ONNX TensorProto");
}

}  // namespace graft::cli
