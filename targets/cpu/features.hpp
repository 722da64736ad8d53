// The x86 extensions that generated code may use, by LLVM's names. The codegen enables no others,
// so the runtime can check them all without LLVM. AArch64 code needs only that architecture's
// baseline.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace graft::cpu {

// Bits of what CPUID and XGETBV give. GCC 12's own test knows only Intel's and AMD's processors.
struct FeatureBits {
  uint32_t leaf_1_ecx = 0;
  uint32_t leaf_7_ebx = 0;
  uint32_t leaf_7_ecx = 0;
  uint32_t saved_state = 0;  // The registers that the operating system keeps for each thread.

  FeatureBits operator|(const FeatureBits& other) const {
    return {leaf_1_ecx | other.leaf_1_ecx, leaf_7_ebx | other.leaf_7_ebx,
            leaf_7_ecx | other.leaf_7_ecx, saved_state | other.saved_state};
  }
  bool operator==(const FeatureBits&) const = default;
};

// In leaf 1's ECX. XGETBV traps without it.
inline constexpr uint32_t kHasSavedState = 1 << 27;
inline constexpr uint32_t kAvxState = 0x06;
inline constexpr uint32_t kAvx512State = 0xe6;

struct Feature {
  std::string_view name;
  FeatureBits bits;
};

inline constexpr auto kX86Features = std::to_array<Feature>({
    {"sse3", {.leaf_1_ecx = 1 << 0}},
    {"ssse3", {.leaf_1_ecx = 1 << 9}},
    {"sse4.1", {.leaf_1_ecx = 1 << 19}},
    {"sse4.2", {.leaf_1_ecx = 1 << 20}},
    {"avx", {.leaf_1_ecx = 1 << 28, .saved_state = kAvxState}},
    {"avx2", {.leaf_7_ebx = 1 << 5, .saved_state = kAvxState}},
    {"fma", {.leaf_1_ecx = 1 << 12, .saved_state = kAvxState}},
    {"f16c", {.leaf_1_ecx = 1 << 29, .saved_state = kAvxState}},
    {"bmi", {.leaf_7_ebx = 1 << 3}},
    {"bmi2", {.leaf_7_ebx = 1 << 8}},
    {"avx512f", {.leaf_7_ebx = 1 << 16, .saved_state = kAvx512State}},
    {"avx512vl", {.leaf_7_ebx = 1U << 31, .saved_state = kAvx512State}},
    {"avx512bw", {.leaf_7_ebx = 1 << 30, .saved_state = kAvx512State}},
    {"avx512dq", {.leaf_7_ebx = 1 << 17, .saved_state = kAvx512State}},
    {"avx512vbmi", {.leaf_7_ecx = 1 << 1, .saved_state = kAvx512State}},
});

inline FeatureBits bits_of(const std::vector<std::string>& names) {
  FeatureBits bits;
  for (const Feature& feature : kX86Features) {
    if (std::ranges::count(names, feature.name) > 0) bits = bits | feature.bits;
  }
  return bits;
}

}  // namespace graft::cpu
