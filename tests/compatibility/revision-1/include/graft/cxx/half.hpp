// Conversions for the 16-bit floating-point types. All round once, to nearest, ties to even.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace graft {
namespace detail {

template <int FractionBits>
constexpr uint16_t narrow_float(double value) {
  constexpr int kBias = (1 << (14 - FractionBits)) - 1;
  constexpr uint64_t kInfinity = uint64_t{(2 * kBias) + 1} << FractionBits;
  constexpr uint64_t kHiddenBit = uint64_t{1} << 52;
  const auto bits = std::bit_cast<uint64_t>(value);
  const uint64_t sign = (bits >> 48) & 0x8000;
  if (value != value) return static_cast<uint16_t>(sign | kInfinity | (1U << (FractionBits - 1)));

  const int exponent = static_cast<int>((bits >> 52) & 0x7ff) - 1023 + kBias;
  const int dropped = 52 - FractionBits + std::max(0, 1 - exponent);
  if (dropped > 53) return static_cast<uint16_t>(sign);
  const uint64_t fraction = (bits & (kHiddenBit - 1)) | kHiddenBit;
  const uint64_t bias_to_even = (uint64_t{1} << (dropped - 1)) - 1 + ((fraction >> dropped) & 1);
  // The hidden bit adds one to the exponent field, and so does a carry out of the fraction.
  const uint64_t magnitude = (static_cast<uint64_t>(std::max(0, exponent - 1)) << FractionBits) +
                             ((fraction + bias_to_even) >> dropped);
  return static_cast<uint16_t>(sign | std::min(magnitude, kInfinity));
}

}  // namespace detail

constexpr uint16_t to_f16_bits(double value) { return detail::narrow_float<10>(value); }
constexpr uint16_t to_bf16_bits(double value) { return detail::narrow_float<7>(value); }

constexpr float from_bf16_bits(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

constexpr float from_f16_bits(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t shifted = (bits & 0x7fffU) << 13;
  if ((bits & 0x7c00) == 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | shifted);
  // Scaling moves the exponent to float's bias, and normalises subnormal halves.
  return std::bit_cast<float>(sign |
                              std::bit_cast<uint32_t>(std::bit_cast<float>(shifted) * 0x1p112F));
}

}  // namespace graft
