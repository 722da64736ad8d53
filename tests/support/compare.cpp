#include "support/compare.hpp"

namespace graft::test {
namespace {

testing::AssertionResult verdict_on(const std::optional<std::string>& found) {
  return found ? testing::AssertionFailure() << *found : testing::AssertionSuccess();
}

}  // namespace

testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected,
                                  Tolerance tolerance) {
  return verdict_on(difference(actual, expected, tolerance));
}

testing::AssertionResult is_close(const Tensors& actual, const Tensors& expected,
                                  Tolerance tolerance) {
  return verdict_on(difference(actual, expected, tolerance));
}

}  // namespace graft::test
