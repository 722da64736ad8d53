// Random numbers, each a hash of a key and its own position. So every backend gives the same ones,
// in any order and on any number of threads.
#include <bit>
#include <cmath>
#include <numbers>

#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

// SplitMix64, by Steele, Lea and Flood, with Stafford's constants.
constexpr uint64_t kStride = 0x9e3779b97f4a7c15;

Tensor word(Builder& builder, uint64_t bits) {
  return {builder.graph().scalar(DType::u64, bits), builder};
}

Tensor mix(Tensor x) {
  const auto spread = [&](int distance) {
    return binary("xor", x, binary("shift_right", x, distance));
  };
  x = spread(30) * word(x.builder(), 0xbf58476d1ce4e5b9);
  x = spread(27) * word(x.builder(), 0x94d049bb133111eb);
  return spread(31);
}

Tensor mixed_with(Tensor key, Tensor counter) {
  return mix(key + (cast(counter, DType::u64) + 1) * word(key.builder(), kStride));
}

Tensor read_key(Op& op) {
  // A backend without `extent` counts up to a symbol's value, so there are several small ones.
  constexpr int64_t kLargestDraw = (1 << 16) - 1;
  constexpr int kDraws = 3;
  Builder& builder = op.builder();
  Tensor key;
  if (op.has("seed")) {
    key = mix(word(builder, std::bit_cast<uint64_t>(op.get_float("seed"))));
  } else {
    if (op.is_for_export())
      throw unsupported("a library draws no random numbers; give the node a seed");
    builder.set_open();
    key = mix(word(builder, ++builder.random_streams));
    for (int draw = 0; draw < kDraws; ++draw)
      key = mixed_with(key, builder.number(builder.graph().symbol(concat(GRAFT_RANDOM_SYMBOL, draw),
                                                                  0, kLargestDraw)));
  }
  for (const Tensor step : builder.local.steps) key = mixed_with(key, step);
  return key;
}

Tensor random_words(Tensor key, const Shape& shape) {
  return mixed_with(key, reshape(key.builder().iota(product(shape)), shape));
}

int precision_of(DType dtype) {
  require(is_float(dtype), "it gives floats, not ", dtype);
  return dtype == DType::f64 ? 53 : dtype == DType::f32 ? 24 : dtype == DType::f16 ? 11 : 8;
}

// From the highest bits of each word: in [0, 1), and exact in that type. It is f32 or f64.
Tensor to_fraction(Tensor words, DType dtype) {
  const int bits = precision_of(dtype);
  const Tensor whole = binary("shift_right", words, 64 - bits);
  return (dtype == DType::f64 ? cast(whole, dtype) : cast(cast(whole, DType::i32), DType::f32)) *
         std::ldexp(1.0, -bits);
}

Tensor uniform(Op& op, DType dtype, const Shape& shape) {
  const double low = op.get_float("low", 0);
  const Tensor fraction = to_fraction(random_words(read_key(op), shape), dtype);
  return cast(fraction * (op.get_float("high", 1) - low) + low, dtype);
}

// By Box and Muller.
Tensor normal(Op& op, DType dtype, const Shape& shape) {
  precision_of(dtype);
  const DType real = dtype == DType::f64 ? dtype : DType::f32;
  const Tensor words = random_words(read_key(op), shape);
  const Tensor others = real == DType::f64 ? mix(words) : binary("shift_left", words, 32);
  const Tensor radius = sqrt(-2 * log(1 - to_fraction(words, real)));
  const Tensor unit = radius * unary("cos", 2 * std::numbers::pi * to_fraction(others, real));
  return cast(unit * op.get_float("scale", 1) + op.get_float("mean", 0), dtype);
}

template <Tensor (*Draw)(Op&, DType, const Shape&)>
Tensor lower_random(Op& op) {
  return Draw(op, op.get_dtype("dtype", DType::f32), to_shape(op.get_ints("shape")));
}

template <Tensor (*Draw)(Op&, DType, const Shape&)>
Tensor lower_random_like(Op& op) {
  return Draw(op, op.get_dtype("dtype", op.input(0).dtype()), op.input(0).shape());
}

Tensor lower_bernoulli(Op& op) {
  const Tensor chance = widen(op.input(0));
  const Tensor drawn = to_fraction(random_words(read_key(op), chance.shape()), chance.dtype());
  return cast(drawn < chance, op.get_dtype("dtype", op.input(0).dtype()));
}

// A class is the number of running sums that the draw has reached, so one of no weight is never it.
Tensor lower_multinomial(Op& op) {
  const Tensor x = widen(op.input(0));
  require_rank(x, 2, "the input");
  const Tensor sums = unsqueeze(running_sum(exp(x - reduce("max", x, {1})), 1), 1);
  const Shape shape{x.extent(0), op.get_int("sample_size", 1), 1};
  const Tensor drawn =
      to_fraction(random_words(read_key(op), shape), x.dtype()) * reduce("max", sums, {2});
  return cast(squeeze(reduce("sum", cast(sums <= drawn, DType::i32), {2}), 2),
              op.get_dtype("dtype", DType::i32));
}

}  // namespace

Operators random_operators() {
  return {
      {"Bernoulli", 15, lower_bernoulli},
      {"Multinomial", 7, lower_multinomial},
      {"RandomNormal", 1, lower_random<normal>},
      {"RandomNormalLike", 1, lower_random_like<normal>},
      {"RandomUniform", 1, lower_random<uniform>},
      {"RandomUniformLike", 1, lower_random_like<uniform>},
  };
}

}  // namespace graft::onnx
