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

// Gives each element a byte of its own. The first lies in the lowest bits.
Value unpack(Bytes packed, const ElementType& type, const Dims& dims, Graph& graph) {
  const int per_byte = 8 / type.bits;
  const int half = is_signed_integer(type.dtype) ? 1 << (type.bits - 1) : 0;
  return graph.build_constant(type.dtype, dims, [&](std::span<std::byte> elements) {
    for (size_t i = 0; i < elements.size(); ++i) {
      const int bits = std::to_integer<int>(packed[i / per_byte] >> (i % per_byte * type.bits));
      elements[i] = static_cast<std::byte>(((bits + half) & ((1 << type.bits) - 1)) - half);
    }
  });
}

Object load_dense(Bytes encoded, Import& import, Builder& builder, Texts& texts) {
  const Message message(encoded, {TensorProto::kRawDataFieldNumber});
  const auto proto = message.parse<TensorProto>();
  if (proto.has_segment()) throw unsupported("a tensor in segments is not supported");
  const ElementType& type = element_type(proto.data_type());
  const Dims dims(proto.dims().begin(), proto.dims().end());
  const Extent count = product(to_shape(dims));
  if (type.kind == ElementType::Kind::kText) {
    require(count == proto.string_data_size(), proto.string_data_size(), " strings do not fit ",
            dims);
    Dims numbers;
    for (const std::string& text : proto.string_data()) numbers.push_back(texts.number_of(text));
    return {builder.integers(dims, numbers), &type};
  }

  const bool is_packed = type.bits < 8;
  const Dims stored = is_packed ? Dims{divide_up(count.number(), 8 / type.bits)} : dims;
  const uint64_t byte_count = (product(to_shape(stored)) * byte_width(type.dtype)).number();
  const Bytes raw = message.one(TensorProto::kRawDataFieldNumber).value_or(Bytes());
  Value value;
  if (proto.data_location() == TensorProto::EXTERNAL) {
    value = map_external(proto, type.dtype, stored, byte_count, import);
  } else if (raw.empty()) {
    value = copy_listed(proto, type.dtype, stored, element_count(stored), import.graph());
  } else {
    require(raw.size() == byte_count, raw.size(), " bytes do not fit ", type.dtype, dims);
    value = copy_raw(raw, type.dtype, stored, import.graph());
  }
  if (is_packed) value = unpack(value.bytes(), type, dims, import.graph());
  return {Tensor(value, builder), &type};
}

// A scatter into zeros, which leaves it to constant folding whether to spell them all out.
Tensor load_sparse(Bytes encoded, Import& import, Builder& builder, Texts& texts) {
  const Message message(
      encoded, {SparseTensorProto::kValuesFieldNumber, SparseTensorProto::kIndicesFieldNumber});
  const auto proto = message.parse<SparseTensorProto>();
  const auto part = [&](int field) {
    return load_dense(message.one(field).value_or(Bytes()), import, builder, texts).as_tensor();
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

Object load(const StoredTensor& stored, Import& import, Builder& builder, Texts& texts) {
  return stored.is_sparse ? load_sparse(stored.encoded, import, builder, texts)
                          : load_dense(stored.encoded, import, builder, texts);
}

}  // namespace graft::onnx
