// What is known of a kernel's indices. A GPU computes on 32 bits several times as fast as on 64,
// and loads a vector in one piece only if it is known to be aligned.
#pragma once

#include <vector>

#include "kernelgen/ir/kernel.hpp"

namespace graft::opencl {

struct Range {
  bool is_bounded = false;
  int64_t lowest = 0;
  int64_t highest = 0;
  int64_t multiple = 1;  // A power of two that divides every value, up to `kLargestMultiple`.

  bool fits_int() const { return is_bounded && lowest > INT32_MIN && highest <= INT32_MAX; }
  bool is_natural() const { return is_bounded && lowest >= 0; }
};

inline constexpr int64_t kLargestMultiple = 64;

// The largest power of two that divides `number`, up to `kLargestMultiple`.
constexpr int64_t multiple_in(int64_t number) {
  const int64_t capped = number | kLargestMultiple;
  return capped & -capped;
}

// One for each instruction.
std::vector<Range> find_ranges(const kernelgen::Kernel& kernel, int64_t tasks);

}  // namespace graft::opencl
