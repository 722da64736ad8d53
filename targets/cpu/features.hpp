// The extensions that generated code may use, by LLVM's names. The codegen enables no others, so
// the runtime can check them all without LLVM.
#pragma once

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace graft::cpu {

// Bits of what CPUID and XGETBV give, or on AArch64 the kernel. GCC 12's own test knows only
// Intel's and AMD's processors.
struct FeatureBits {
  uint32_t leaf_1_ecx = 0;
  uint32_t leaf_7_ebx = 0;
  uint32_t leaf_7_ecx = 0;
  uint32_t saved_state = 0;  // The registers that the operating system keeps for each thread.
  uint32_t leaf_7_1_eax = 0;
  uint32_t hwcap = 0;
  uint32_t hwcap_2 = 0;

  FeatureBits operator|(const FeatureBits& other) const {
    return {leaf_1_ecx | other.leaf_1_ecx,
            leaf_7_ebx | other.leaf_7_ebx,
            leaf_7_ecx | other.leaf_7_ecx,
            saved_state | other.saved_state,
            leaf_7_1_eax | other.leaf_7_1_eax,
            hwcap | other.hwcap,
            hwcap_2 | other.hwcap_2};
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

inline constexpr auto kFeatures = std::to_array<Feature>({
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
    {"avx512vnni", {.leaf_7_ecx = 1 << 11, .saved_state = kAvx512State}},
    {"avx512bf16", {.saved_state = kAvx512State, .leaf_7_1_eax = 1 << 5}},
    {"avxvnni", {.saved_state = kAvxState, .leaf_7_1_eax = 1 << 4}},
    {"dotprod", {.hwcap = 1 << 20}},
    {"i8mm", {.hwcap_2 = 1 << 13}},
});

inline FeatureBits bits_of(const std::vector<std::string>& names) {
  FeatureBits bits;
  for (const Feature& feature : kFeatures) {
    if (std::ranges::count(names, feature.name) > 0) bits = bits | feature.bits;
  }
  return bits;
}

inline FeatureBits ask_processor() {
  FeatureBits bits;
#ifdef __x86_64__
  uint32_t unused = 0;
  __get_cpuid(1, &unused, &unused, &bits.leaf_1_ecx, &unused);
  __get_cpuid_count(7, 0, &unused, &bits.leaf_7_ebx, &bits.leaf_7_ecx, &unused);
  __get_cpuid_count(7, 1, &bits.leaf_7_1_eax, &unused, &unused, &unused);
  if (bits.leaf_1_ecx & kHasSavedState)
    asm volatile("xgetbv" : "=a"(bits.saved_state), "=d"(unused) : "c"(0));
#else
  bits.hwcap = static_cast<uint32_t>(getauxval(AT_HWCAP));
  bits.hwcap_2 = static_cast<uint32_t>(getauxval(AT_HWCAP2));
#endif
  return bits;
}

// Of the processor that runs this process.
inline bool host_has(std::string_view name) {
  static const FeatureBits kPresent = ask_processor();
  const auto* feature = std::ranges::find(kFeatures, name, &Feature::name);
  return feature != kFeatures.end() && (kPresent | feature->bits) == kPresent;
}

}  // namespace graft::cpu
