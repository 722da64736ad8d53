// Tensors that own their elements.
#pragma once

#include <boost/align/aligned_allocator.hpp>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

#include "graft/cxx/dtype.hpp"

namespace graft::samples {

// Dense, row-major and in the machine's byte order.
struct Tensor {
  static Tensor zeros(DType dtype, const Dims& dims);
  // Floats are rounded to the type. For an integer type they have to fit it.
  static Tensor of(DType dtype, const Dims& dims, const std::vector<double>& numbers);
  // Integers wrap to the type, so -1 is the highest u64.
  static Tensor of_integers(DType dtype, const Dims& dims, const std::vector<int64_t>& numbers);

  int64_t rank() const { return std::ssize(dims); }
  int64_t size() const { return std::ssize(bytes) / byte_width(dtype); }
  template <class Number = double>
  Number at(int64_t index) const {
    return load_element<Number>(dtype, bytes.data(), index);
  }
  template <class Number>
  void set(int64_t index, Number number) {
    store_element(dtype, bytes.data(), index, number);
  }
  std::vector<double> numbers() const;
  std::string_view chars() const {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
  // The largest finite magnitude, or 0.
  double scale() const;

  // As the text form spells them: "f32[2, 3]", "0.5" and "[1, 0.5, -inf]".
  std::string type_text() const;
  std::string element_text(int64_t index) const;
  std::string elements_text() const;

  // Bit for bit.
  bool operator==(const Tensor&) const = default;

  DType dtype = DType::f32;
  Dims dims;
  std::vector<std::byte, boost::alignment::aligned_allocator<std::byte, GRAFT_ALIGNMENT>> bytes;
};

using Tensors = std::vector<Tensor>;

inline Tensor f32(const Dims& dims, const std::vector<double>& numbers) {
  return Tensor::of(DType::f32, dims, numbers);
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace graft::samples
