#include "samples/random.hpp"

#include <numeric>

namespace graft::samples {

int64_t Random::integer(int64_t low, int64_t high) {
  if (high < low) throw internal_error("no integer lies between ", low, " and ", high);
  return low + static_cast<int64_t>(engine_() % (high - low + 1));
}

double Random::real(double low, double high) {
  return low + ((high - low) * static_cast<double>(engine_() >> 11) * 0x1p-53);
}

Dims Random::permutation(int64_t length) {
  Dims order(length);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = 1; i < length; ++i) std::swap(order[i], order[integer(0, i)]);
  return order;
}

Tensor Random::tensor(DType dtype, const Dims& dims, double low, double high) {
  Tensor result = Tensor::zeros(dtype, dims);
  for (int64_t i = 0; i < result.size(); ++i) {
    if (is_float(dtype)) {
      result.set(i, real(low, high));
    } else {
      const int64_t number = integer(static_cast<int64_t>(low), static_cast<int64_t>(high));
      store_element(dtype, result.bytes.data(), i, number);
    }
  }
  return result;
}

Tensor Random::tensor(DType dtype, const Dims& dims) {
  if (!is_integer(dtype)) return tensor(dtype, dims, is_float(dtype) ? -1 : 0, 1);
  Tensor result = Tensor::zeros(dtype, dims);
  for (std::byte& byte : result.bytes) byte = static_cast<std::byte>(engine_());
  return result;
}

}  // namespace graft::samples
