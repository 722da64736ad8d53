#include "file/weights.hpp"

#include <onnx/onnx_pb.h>

#include <bit>

#include "expression/views.hpp"
#include "file/message.hpp"

namespace graft::onnx {
namespace {

using ::onnx::SparseTensorProto;
using ::onnx::TensorProto;

static_assert(std::endian::native == std::endian::little, "raw data is copied as it is stored");

struct ElementType {
  std::string_view name;
  std::optional<DType> dtype;
};

// In the order of TensorProto.DataType, from 1.
constexpr ElementType kElementTypes[] = {
    {"float", DType::f32},
    {"uint8", DType::u8},
    {"int8", DType::i8},
    {"uint16", DType::u16},
    {"int16", DType::i16},
    {"int32", DType::i32},
    {"int64", DType::i64},
    {"string"},
    {"bool", DType::boolean},
    {"float16", DType::f16},
    {"double", DType::f64},
    {"uint32", DType::u32},
    {"uint64", DType::u64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::bf16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
    {"float6e2m3"},
    {"float6e3m2"},
};

uint64_t parse_count(const std::string& text) {
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  require(error == std::errc() && end == text.data() + text.size(), "'", text,
          "' is no offset or length of external data");
  return count;
}

Value map_external(const TensorProto& proto, DType dtype, const Dims& dims, uint64_t byte_count,
                   Import& import) {
  std::string location;
  uint64_t offset = 0;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_count(entry.value());
    if (entry.key() == "length") {
      const uint64_t length = parse_count(entry.value());
      // A length of 0 is how some writers leave it out.
      require(length == byte_count || length == 0, "external data of ", length,
              " bytes does not fit ", dtype, dims);
    }
  }
  require(!location.empty(), "external data has no location");
  return import.add_external_constant(dtype, dims, location, offset);
}

Value copy_raw(Bytes raw, DType dtype, const Dims& dims, Graph& graph) {
  return graph.build_constant(dtype, dims, [&](std::span<std::byte> elements) {
    if (dtype == DType::boolean) {
      std::ranges::transform(raw, elements.begin(),
                             [](std::byte byte) { return std::byte{byte != std::byte{}}; });
    } else {
      std::copy_n(raw.data(), raw.size(), elements.data());
    }
  });
}

Value copy_listed(const TensorProto& proto, DType dtype, const Dims& dims, int64_t count,
                  Graph& graph) {
  // The 16-bit floats are listed as their bits.
  const DType listed_as = is_narrow_float(dtype) ? DType::u16 : dtype;
  const auto copy = [&](const auto& numbers) {
    require(numbers.size() == count, numbers.size(), " elements do not fit ", dtype, dims);
    return graph.build_constant(dtype, dims, [&](std::span<std::byte> elements) {
      for (int i = 0; i < numbers.size(); ++i)
        store_element(listed_as, elements.data(), i, numbers[i]);
    });
  };
  switch (dtype) {
    case DType::f32: return copy(proto.float_data());
    case DType::f64: return copy(proto.double_data());
    case DType::i64: return copy(proto.int64_data());
    case DType::u32:
    case DType::u64: return copy(proto.uint64_data());
    default: return copy(proto.int32_data());
  }
}

Tensor load_dense(Bytes encoded, Import& import, Builder& builder) {
  const Message message(encoded, {TensorProto::kRawDataFieldNumber});
  const auto proto = message.parse<TensorProto>();
  if (proto.has_segment()) throw unsupported("a tensor in segments is not supported");
  const DType dtype = to_dtype(proto.data_type());
  const Dims dims(proto.dims().begin(), proto.dims().end());
  const Extent count = product(to_shape(dims));
  const uint64_t byte_count = (count * byte_width(dtype)).number();

  if (proto.data_location() == TensorProto::EXTERNAL)
    return {map_external(proto, dtype, dims, byte_count, import), builder};
  const Bytes raw = message.one(TensorProto::kRawDataFieldNumber).value_or(Bytes());
  if (raw.empty())
    return {copy_listed(proto, dtype, dims, count.number(), import.graph()), builder};
  require(raw.size() == byte_count, raw.size(), " bytes do not fit ", dtype, dims);
  return {copy_raw(raw, dtype, dims, import.graph()), builder};
}

// A scatter into zeros, which leaves it to constant folding whether to spell them all out.
Tensor load_sparse(Bytes encoded, Import& import, Builder& builder) {
  const Message message(
      encoded, {SparseTensorProto::kValuesFieldNumber, SparseTensorProto::kIndicesFieldNumber});
  const auto proto = message.parse<SparseTensorProto>();
  const auto part = [&](int field) {
    return load_dense(message.one(field).value_or(Bytes()), import, builder);
  };
  const Shape shape(proto.dims().begin(), proto.dims().end());
  const Tensor values = part(SparseTensorProto::kValuesFieldNumber);
  const Tensor zeros = builder.full(values.dtype(), {product(shape)}, 0);
  if (values.element_count() == 0) return reshape(zeros, shape);

  Tensor indices = part(SparseTensorProto::kIndicesFieldNumber);
  if (indices.rank() == 2) indices = flat_index(indices, shape);
  return reshape(scatter(zeros, indices, values, "replace"), shape);
}

}  // namespace

DType to_dtype(int64_t element_type) {
  require(element_type > 0, "an element type is missing");
  if (element_type > std::ssize(kElementTypes))
    throw unsupported("element type ", element_type, " is not supported");
  const ElementType& type = kElementTypes[element_type - 1];
  if (!type.dtype) throw unsupported("the element type ", type.name, " is not supported");
  return *type.dtype;
}

Tensor load(const StoredTensor& stored, Import& import, Builder& builder) {
  return (stored.is_sparse ? load_sparse : load_dense)(stored.encoded, import, builder);
}

}  // namespace graft::onnx
