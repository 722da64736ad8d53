#include "operators/fourier.hpp"

#include <bit>
#include <cmath>
#include <numbers>

#include "control.hpp"

namespace graft::onnx {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
// A transform of up to this length is a product with a matrix, which beats further splitting.
constexpr int64_t kLargestRadix = 32;
// A prime factor up to this is too. Beyond, a convolution costs less.
constexpr int64_t kLargestPrime = 400;

struct Complex {
  Tensor real;
  Tensor imaginary;

  static Complex of(Tensor x, int64_t axis) {
    const Tensor real = slice_at(x, axis, 0);
    return {real, x.extent(axis) == 2 ? slice_at(x, axis, 1)
                                      : x.builder().full(x.dtype(), real.shape(), 0)};
  }
  // exp(2 pi i turns), computed in f64 and rounded once.
  static Complex turned(Tensor turns, DType dtype) {
    const auto part = [&](std::string_view op) {
      return turns.builder().fold(cast(unary(op, turns * kTurn), dtype));
    };
    return {part("cos"), part("sin")};
  }
  Tensor stacked(int64_t axis) const { return stack({real, imaginary}, axis); }
  Complex conjugate() const { return {real, -imaginary}; }
  template <class Move>
  Complex moved(const Move& move) const {
    return {move(real), move(imaginary)};
  }
  Complex operator*(const Complex& other) const {
    return {real * other.real - imaginary * other.imaginary,
            real * other.imaginary + imaginary * other.real};
  }
};

Tensor fraction(Tensor numerators, Extent denominator, double sign) {
  const Tensor whole = numerators.builder().number(denominator);
  return sign * cast(binary("rem", numerators, whole), DType::f64) / cast(whole, DType::f64);
}

// exp(sign 2 pi i row column / length)
Complex rotations(Builder& builder, int64_t rows, int64_t columns, int64_t length, double sign,
                  DType dtype) {
  builder.plan_table(rows, columns);
  return Complex::turned(
      fraction(unsqueeze(builder.iota(rows), 1) * builder.iota(columns), length, sign), dtype);
}

// Factors of about one size. Empty if one has to be larger than `kLargestPrime`.
Dims radices_of(int64_t length) {
  Dims radices;
  while (length > kLargestRadix) {
    const double stages = std::ceil((std::log(length) / std::log(kLargestRadix)) - 1e-9);
    const auto distance = [&](int64_t radix) {
      return std::abs(std::log(radix) - (std::log(length) / stages));
    };
    int64_t best = 0;
    for (int64_t radix = 2; radix <= (best == 0 ? kLargestPrime : kLargestRadix); ++radix) {
      if (length % radix == 0 && (best == 0 || distance(radix) < distance(best))) best = radix;
    }
    if (best == 0) return {};
    radices.push_back(best);
    length /= best;
  }
  if (length > 1 || radices.empty()) radices.push_back(length);
  return radices;
}

// By Cooley and Tukey. Each stage is a product with a radix's matrix, from [rows, parts, radix,
// rest, frequencies so far] to [rows, rest, frequencies so far, 2, radix].
Tensor by_stages(Tensor x, const Dims& radices, int64_t count, double sign) {
  Builder& builder = x.builder();
  const Extent rows = x.extent(0);
  int64_t rest = x.dim(1);
  int64_t done = 1;
  Shape digits{rows};
  x = transpose_matrices(x);
  for (const int64_t radix : radices) {
    const int64_t parts = x.dim(1);
    rest /= radix;
    const int64_t kept = rest > 1 ? radix : divide_up(count, done);
    const Complex waves = rotations(builder, radix, kept, radix, sign, x.dtype());
    const Tensor matrix =
        join({join({waves.real, waves.imaginary}, 1), join({-waves.imaginary, waves.real}, 1)}, 0);
    x = matmul(transpose_matrices(reshape(x, {rows, parts * radix, rest * done})),
               builder.fold(slice(matrix, 0, 0, parts * radix)));
    if (rest > 1) {
      const Complex twiddles = rotations(builder, rest, radix, rest * radix, sign, x.dtype());
      x = (Complex::of(reshape(x, {rows, rest, done, 2, radix}), 3) *
           twiddles.moved([](Tensor part) {
             return unsqueeze(part, 1);
           })).stacked(1);
    } else {
      digits.emplace_back(2);
    }
    digits.emplace_back(kept);
    done *= kept;
  }
  // The first stage's digit of a frequency is the least significant.
  const int64_t last = std::ssize(digits) - 1;
  Dims order{0, last};
  for (int64_t axis = last - 2; axis > 0; --axis) order.push_back(axis);
  order.push_back(last - 1);
  return slice(reshape(transpose(reshape(x, digits), order), {rows, done, 2}), 1, 0, count);
}

// Stockham's order, for a power of two that only the run knows. The length is the last axis.
Complex by_halves(Op& op, const Complex& x, double sign) {
  Builder& builder = op.builder();
  const Extent length = x.real.extent(1);
  const Complex waves =
      Complex::turned(fraction(builder.iota(length), length, sign), x.real.dtype());
  const Tensor whole = builder.number(length);
  const Tensor first = builder.integers({}, {1});
  const Step last = repeat_while(
      op, builder.integers({}, {INT64_MAX}), first < whole, {first, x.real, x.imaginary},
      [&](Tensor, Tensor, const Objects& states) {
        const Tensor done = states[0].tensor;
        const Complex y{states[1].tensor, states[2].tensor};
        const Tensor cells = builder.iota(length);
        const Tensor halved = cast(binary("shift_right", cast(cells, DType::u64), 1), DType::i64);
        const Tensor sources = (halved & -done) | (cells & (done - 1));
        const Tensor angles = (cells & (2 * done - 1)) * (whole / (2 * done));
        const auto at = [](Tensor indices) {
          return [=](Tensor part) { return gather(part, indices, -1); };
        };
        const Complex even = y.moved(at(sources));
        const Complex odd = y.moved(at(sources + whole / 2)) * waves.moved(at(angles));
        return Step{
            {2 * done, even.real + odd.real, even.imaginary + odd.imaginary}, {}, 2 * done < whole};
      });
  return {last.states[1].tensor, last.states[2].tensor};
}

Complex of_power_of_two(Op& op, const Complex& x, double sign) {
  const Extent length = x.real.extent(1);
  if (!length.is_number()) return by_halves(op, x, sign);
  return Complex::of(by_stages(x.stacked(2), radices_of(length.number()), length.number(), sign),
                     2);
}

// The least that is at least `count`.
Extent power_of_two_from(Op& op, Extent count) {
  if (count.is_number())
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count.number())));
  Dims powers{1};
  while (powers.back() < kLargestMeasured) powers.push_back(2 * powers.back());
  const Tensor all = op.builder().integers(powers);
  return op.measured(
      reduce("min", select(all >= op.builder().number(count), all, powers.back()), {0}));
}

// By Bluestein: a transform of any length is a convolution with a chirp.
Complex by_convolution(Op& op, const Complex& x, double sign) {
  Builder& builder = op.builder();
  const Extent length = x.real.extent(1);
  const Extent padded = power_of_two_from(op, length * 2);
  const auto chirp_at = [&](Tensor cells) {
    return Complex::turned(fraction(cells * cells, length * 2, sign), x.real.dtype());
  };
  const Complex chirp = chirp_at(builder.iota(length));
  const Tensor cells = unsqueeze(builder.iota(padded), 0);
  const Complex filter =
      of_power_of_two(op, chirp_at(minimum(cells, builder.number(padded) - cells)).conjugate(),
                      sign)
          .moved([&](Tensor part) {
            return builder.fold(part / cast(builder.number(padded), part.dtype()));
          });
  const Complex signal =
      (x * chirp).moved([&](Tensor part) { return pad_axis(part, 1, 0, padded - length, 0); });
  const Complex convolved = of_power_of_two(op, of_power_of_two(op, signal, sign) * filter, -sign);
  return convolved.moved([&](Tensor part) { return slice(part, 1, 0, length); }) * chirp;
}

}  // namespace

Tensor fourier(Op& op, Tensor x, Extent count, bool is_inverse) {
  const double sign = is_inverse ? 1 : -1;
  const Extent length = x.extent(1);
  if (length.is_number()) {
    // One long sum loses more than an FFT's tree of short ones, and here f64 costs little.
    const DType dtype = length.number() <= kLargestRadix ? DType::f64 : x.dtype();
    if (const Dims radices = radices_of(length.number()); !radices.empty())
      return cast(by_stages(cast(x, dtype), radices, count.number(), sign), x.dtype());
  }
  const auto with = [&](Complex (*method)(Op&, const Complex&, double)) {
    return [&, method] {
      return Objects{slice(method(op, Complex::of(x, 2), sign).stacked(2), 1, 0, count)};
    };
  };
  if (length.is_number()) return with(by_convolution)()[0].tensor;
  const Tensor whole = op.builder().number(length);
  return branch(op, equal(whole & (whole - 1), 0), with(by_halves), with(by_convolution))[0].tensor;
}

}  // namespace graft::onnx
