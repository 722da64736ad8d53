#include "support/compare.hpp"

#include <cmath>
#include <cstring>

namespace graft::test {

testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected,
                                  Tolerance tolerance) {
  if (actual.dtype != expected.dtype || actual.dims != expected.dims) {
    return testing::AssertionFailure()
           << "the type is " << actual.type_text() << ", not " << expected.type_text();
  }
  if (actual.bytes == expected.bytes) return testing::AssertionSuccess();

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
  if (wrong == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << wrong << " of the " << expected.size() << " elements of "
                                     << expected.type_text() << " differ" << examples;
}

testing::AssertionResult is_close(const Tensors& actual, const Tensors& expected,
                                  Tolerance tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure()
           << "there are " << actual.size() << " tensors, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const testing::AssertionResult result = is_close(actual[i], expected[i], tolerance);
    if (!result) return testing::AssertionFailure() << "tensor " << i << ": " << result.message();
  }
  return testing::AssertionSuccess();
}

}  // namespace graft::test
