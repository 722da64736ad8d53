#include "expression/small_types.hpp"

#include <cmath>

#include "expression/views.hpp"

namespace graft::onnx {
namespace {

// Of f32.
constexpr int kFractionBits = 23;
constexpr int kBias = 127;
constexpr double kSignBit = 0x1p31;

constexpr int kNanPower = 255;

int sign_bit(const ElementType& type) { return 1 << (type.bits - 1); }

double value_of(int code, const ElementType& type) {
  if (type.kind == ElementType::Kind::kPowerOfTwo)
    return code == kNanPower ? NAN : std::ldexp(1.0, code - kBias);
  const auto& [fraction_bits, bias, largest, nan, has_infinity] = type.format;
  const int size = code % sign_bit(type);
  const double sign = code == size ? 1 : -1;
  if (has_infinity && size == largest + 1) return sign * INFINITY;
  if (size > largest || (nan != 0 && code == nan)) return NAN;
  const int exponent = std::max(size >> fraction_bits, 1);
  return sign *
         std::ldexp(size - ((exponent - 1) << fraction_bits), exponent - bias - fraction_bits);
}

Tensor bits_of(Tensor x) { return unary("bitcast", x, {{"to", DType::u32}}); }

}  // namespace

Tensor decode(Tensor codes, const ElementType& type) {
  if (type.kind == ElementType::Kind::kSmallInteger) return codes;
  if (type.kind == ElementType::Kind::kText) throw unsupported("it cannot read numbers from text");
  std::vector<double> values(size_t{1} << type.bits);
  for (int code = 0; code < std::ssize(values); ++code) values[code] = value_of(code, type);
  return gather(codes.builder().constant(DType::f32, {std::ssize(values)}, values),
                cast(codes, DType::i32), 0);
}

Tensor encode_float(Tensor x, const ElementType& type, bool saturates) {
  const auto& [fraction_bits, bias, largest, nan, has_infinity] = type.format;
  x = cast(x, DType::f32);
  // Any number past the largest will do for those that are.
  const Tensor size = minimum(abs(x), 2 * value_of(largest, type));
  const int least_exponent = kBias + 1 - bias;
  const Tensor exponent =
      maximum(binary("shift_right", bits_of(size), kFractionBits), least_exponent);
  const Tensor to_units =
      unary("bitcast", binary("shift_left", (2 * kBias) + fraction_bits - exponent, kFractionBits),
            {{"to", DType::f32}});
  Tensor code = binary("shift_left", exponent - least_exponent, fraction_bits) +
                cast(round(size * to_units), DType::u32);
  code = minimum(code, saturates || nan == 0 ? largest : largest + 1);
  const bool has_one_zero = nan == sign_bit(type);
  const Tensor is_negative = bits_of(x) >= kSignBit;
  const Tensor sign =
      cast(has_one_zero ? is_negative & (code > 0) : is_negative, DType::u32) * sign_bit(type);
  // A type without NaN has -0 for it.
  const Tensor for_nan = nan == 0 ? sign_bit(type) - sign : sign | nan;
  return cast(select(is_nan(x), for_nan, code | sign), DType::u8);
}

Tensor encode_power_of_two(Tensor x, std::string_view rounding, bool saturates) {
  constexpr double kUnit = 1 << kFractionBits;
  const Tensor size = abs(cast(x, DType::f32));
  // The code 0 stands for a power that f32 holds as a subnormal number, with the fraction one half.
  const Tensor bits =
      select(size < 0x1p-126, maximum(bits_of(size), kUnit / 2) * 2 - kUnit, bits_of(size));
  const double carry = rounding == "up" ? kUnit - 1 : rounding == "nearest" ? kUnit / 2 : 0;
  const Tensor code =
      minimum(binary("shift_right", bits + carry, kFractionBits), kNanPower - (saturates ? 1 : 0));
  return cast(select(is_nan(size) | is_infinite(size), kNanPower, code), DType::u8);
}

Tensor wrap_to_bits(Tensor x, int bits) {
  const double half = is_signed_integer(x.dtype()) ? 1 << (bits - 1) : 0;
  return ((x + half) & ((1 << bits) - 1)) - half;
}

Tensor saturate_to_bits(Tensor x, int bits) {
  const double half = is_signed_integer(x.dtype()) ? 1 << (bits - 1) : 0;
  return clamp(x, -half, (1 << bits) - 1 - half);
}

}  // namespace graft::onnx
