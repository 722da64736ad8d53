#include "samples/compare.hpp"

#include <cmath>
#include <cstring>

namespace graft::samples {

std::optional<std::string> difference(const Tensor& actual, const Tensor& expected,
                                      Tolerance tolerance) {
  if (actual.dtype != expected.dtype || actual.dims != expected.dims) {
    return concat("the type is ", actual.type_text(), ", not ", expected.type_text());
  }
  if (actual.bytes == expected.bytes) return std::nullopt;

  const double slack = tolerance.absolute + (tolerance.of_scale * expected.scale());
  const auto agrees = [&](int64_t i) {
    if (!is_float(expected.dtype)) {
      const int width = byte_width(expected.dtype);
      return std::memcmp(&actual.bytes[i * width], &expected.bytes[i * width], width) == 0;
    }
    const double got = actual.at(i);
    const double wanted = expected.at(i);
    if (std::isnan(wanted)) return std::isnan(got);
    if (std::isinf(wanted) || std::isinf(got)) return got == wanted;
    return std::abs(got - wanted) <= slack + (tolerance.of_element * std::abs(wanted));
  };

  constexpr int64_t kMostShown = 4;
  int64_t wrong = 0;
  std::string examples;
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (agrees(i) || ++wrong > kMostShown) continue;
    examples +=
        concat("; element ", i, " is ", actual.element_text(i), ", not ", expected.element_text(i));
  }
  if (wrong == 0) return std::nullopt;
  return concat(wrong, " of the ", expected.size(), " elements of ", expected.type_text(),
                " differ", examples);
}

std::optional<std::string> difference(const Tensors& actual, const Tensors& expected,
                                      Tolerance tolerance) {
  if (actual.size() != expected.size()) {
    return concat("there are ", actual.size(), " tensors, not ", expected.size());
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    if (const auto found = difference(actual[i], expected[i], tolerance))
      return concat("tensor ", i, ": ", *found);
  }
  return std::nullopt;
}

}  // namespace graft::samples
