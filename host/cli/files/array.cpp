#include "files/array.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace graft::cli {
namespace {

bool is_negative(const Array& integers, int64_t index) {
  return is_signed_integer(integers.dtype) && integers.get<int64_t>(index) < 0;
}

// Both return whether the element kept its value, apart from rounding.
bool copy_integer(const Array& from, Array& to, int64_t index) {
  const auto bits = from.get<uint64_t>(index);
  to.set(index, bits);
  return to.get<uint64_t>(index) == bits && is_negative(to, index) == is_negative(from, index);
}

bool copy_float(const Array& from, Array& to, int64_t index) {
  const auto value = from.get<double>(index);
  to.set(index, value);
  return std::isinf(to.get<double>(index)) == std::isinf(value);
}

}  // namespace

Array Array::zeros(DType dtype, Dims shape) {
  const int64_t byte_count = checked_byte_count(dtype, shape);
  Array array{.dtype = dtype, .shape = std::move(shape)};
  array.bytes.resize(byte_count);
  return array;
}

std::string Array::format(int64_t index) const {
  if (dtype == DType::boolean) return get<bool>(index) ? "true" : "false";
  if (dtype == DType::f64) return concat(get<double>(index));
  if (is_float(dtype)) return concat(get<float>(index));
  return dtype == DType::u64 ? concat(get<uint64_t>(index)) : concat(get<int64_t>(index));
}

void Array::normalize_booleans() {
  if (dtype != DType::boolean) return;
  for (char& byte : bytes) byte = byte != 0 ? 1 : 0;
}

int64_t checked_byte_count(DType dtype, const Dims& shape) {
  if (shape.size() > kMaxFileRank) {
    throw invalid_input("rank ", shape.size(), " is beyond the limit of ", kMaxFileRank);
  }
  // Empty axes count as 1 here, so that the strides of an empty tensor cannot overflow either.
  int64_t count = byte_width(dtype);
  for (const int64_t extent : shape) {
    if (extent < 0) throw invalid_input("the shape ", shape, " has a negative extent");
    if (extent > kMaxFileBytes / count) {
      throw invalid_input(dtype, shape, " is beyond the limit of ", kMaxFileBytes >> 30, " GiB");
    }
    count *= std::max<int64_t>(extent, 1);
  }
  return byte_width(dtype) * element_count(shape);
}

std::string type_name(const Array& array) { return concat(array.dtype, array.shape); }

void check_same_kind(DType from, DType to) {
  // Such a pair is more often the wrong file, or pixels that were not normalised, than intended.
  if (is_float(from) != is_float(to)) {
    throw invalid_input("its elements are ", from, ", not ", to,
                        "; integers and floating-point numbers are not converted to each other");
  }
}

Array convert(const Array& array, DType dtype) {
  check_same_kind(array.dtype, dtype);
  const auto copy = is_float(dtype) ? copy_float : copy_integer;
  Array result = Array::zeros(dtype, array.shape);
  for (int64_t index = 0; index < array.size(); ++index) {
    if (!copy(array, result, index)) {
      throw invalid_input("its elements are ", array.dtype, ", and element ", index, " is ",
                          array.format(index), ", which ", dtype, " cannot hold");
    }
  }
  return result;
}

}  // namespace graft::cli
