#include "files/array.hpp"

#include <algorithm>
#include <cmath>

namespace graft::cli {
namespace {

bool is_negative(const Tensor& integers, int64_t index) {
  return is_signed_integer(integers.dtype) && integers.at<int64_t>(index) < 0;
}

// Both return whether the element kept its value, apart from rounding.
bool copy_integer(const Tensor& from, Tensor& to, int64_t index) {
  const auto bits = from.at<uint64_t>(index);
  to.set(index, bits);
  return to.at<uint64_t>(index) == bits && is_negative(to, index) == is_negative(from, index);
}

bool copy_float(const Tensor& from, Tensor& to, int64_t index) {
  const auto value = from.at(index);
  to.set(index, value);
  return std::isinf(to.at(index)) == std::isinf(value);
}

}  // namespace

Tensor checked_zeros(DType dtype, const Dims& shape) {
  checked_byte_count(dtype, shape);
  return Tensor::zeros(dtype, shape);
}

std::string format_element(const Tensor& array, int64_t index) {
  if (array.dtype == DType::boolean) return array.at<bool>(index) ? "true" : "false";
  return array.element_text(index);
}

void normalize_booleans(Tensor& array) {
  if (array.dtype != DType::boolean) return;
  for (std::byte& byte : array.bytes) byte = static_cast<std::byte>(byte != std::byte{0});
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

void check_same_kind(DType from, DType to) {
  // Such a pair is more often the wrong file, or pixels that were not normalised, than intended.
  if (is_float(from) != is_float(to)) {
    throw invalid_input("its elements are ", from, ", not ", to,
                        "; integers and floating-point numbers are not converted to each other");
  }
}

Tensor convert(const Tensor& array, DType dtype) {
  check_same_kind(array.dtype, dtype);
  const auto copy = is_float(dtype) ? copy_float : copy_integer;
  Tensor result = checked_zeros(dtype, array.dims);
  for (int64_t index = 0; index < array.size(); ++index) {
    if (!copy(array, result, index)) {
      throw invalid_input("its elements are ", array.dtype, ", and element ", index, " is ",
                          format_element(array, index), ", which ", dtype, " cannot hold");
    }
  }
  return result;
}

}  // namespace graft::cli
