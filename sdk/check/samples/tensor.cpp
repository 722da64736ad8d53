#include "samples/tensor.hpp"

#include <algorithm>
#include <cmath>

namespace graft::samples {
namespace {

template <class Number>
Tensor filled(DType dtype, const Dims& dims, const std::vector<Number>& numbers) {
  Tensor tensor = Tensor::zeros(dtype, dims);
  if (std::ssize(numbers) != tensor.size())
    throw invalid_input(numbers.size(), " numbers do not fill ", tensor.type_text());
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, numbers[i]);
  return tensor;
}

}  // namespace

Tensor Tensor::zeros(DType dtype, const Dims& dims) {
  Tensor tensor{.dtype = dtype, .dims = dims};
  tensor.bytes.resize(element_count(dims) * byte_width(dtype));
  return tensor;
}

Tensor Tensor::of(DType dtype, const Dims& dims, const std::vector<double>& numbers) {
  return filled(dtype, dims, numbers);
}

Tensor Tensor::of_integers(DType dtype, const Dims& dims, const std::vector<int64_t>& numbers) {
  return filled(dtype, dims, numbers);
}

std::vector<double> Tensor::numbers() const {
  std::vector<double> all(size());
  for (int64_t i = 0; i < std::ssize(all); ++i) all[i] = at(i);
  return all;
}

double Tensor::scale() const {
  double largest = 0;
  for (const double number : numbers()) {
    if (std::isfinite(number)) largest = std::max(largest, std::abs(number));
  }
  return largest;
}

std::string Tensor::type_text() const { return concat(dtype, dims); }

std::string Tensor::element_text(int64_t index) const {
  if (is_signed_integer(dtype)) return concat(at<int64_t>(index));
  if (!is_float(dtype)) return concat(at<uint64_t>(index));
  if (std::isnan(at(index))) return "nan";
  return dtype == DType::f64 ? concat(at(index)) : concat(static_cast<float>(at(index)));
}

std::string Tensor::elements_text() const {
  std::string text = "[";
  for (int64_t i = 0; i < size(); ++i) text.append(i ? ", " : "").append(element_text(i));
  return text + "]";
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  constexpr int64_t kMostShown = 64;
  stream << tensor.type_text();
  return tensor.size() <= kMostShown ? stream << " = " << tensor.elements_text() : stream;
}

}  // namespace graft::samples
