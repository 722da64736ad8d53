// What the cost models know of the hardware. Nothing else in kernelgen depends on it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "graft/cxx/dtype.hpp"

namespace graft::kernelgen {

inline constexpr int64_t kCacheLine = 64;

struct Machine {
  int64_t vector_bytes = 16;
  int64_t vector_registers = 16;
  int64_t multiply_adds_per_cycle = 2;  // Of whole vectors.
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int64_t threads = 1;  // Schedules suit this many, and are right for any number.

  int64_t lanes(DType dtype) const {
    return std::max<int64_t>(1, vector_bytes / byte_width(dtype));
  }
};

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

}  // namespace graft::kernelgen
