// Seeded random numbers and tensors.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <utility>
#include <vector>

#include "samples/tensor.hpp"

namespace graft::samples {

// Uses none of the standard distributions, whose results differ between libraries.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // Both ends are included.
  int64_t integer(int64_t low, int64_t high);
  double real(double low, double high);
  bool chance(double probability) { return real(0, 1) < probability; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return std::data(choices)[integer(0, std::ssize(choices) - 1)];
  }
  Dims permutation(int64_t length);

  // Uniform in [low, high]. For an integer type, both have to fit it.
  Tensor tensor(DType dtype, const Dims& dims, double low, double high);
  // Floats lie in [-1, 1], and other types take any of their values.
  Tensor tensor(DType dtype, const Dims& dims);

 private:
  std::mt19937_64 engine_;
};

}  // namespace graft::samples
