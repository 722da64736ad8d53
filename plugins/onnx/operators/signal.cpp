// Fourier transforms, as products with tables, and their windows.
#include <cmath>
#include <numbers>

#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

struct Transform {
  int64_t length = 0;
  bool is_inverse = false;
  bool is_one_sided = false;

  int64_t half() const { return (length / 2) + 1; }
  bool gives_real() const { return is_inverse && is_one_sided; }
};

// The real matrix that takes [inputs, parts] to [outputs, 2], or to [outputs, 1] if that is real.
std::vector<double> fourier_matrix(const Transform& transform, int64_t inputs, int64_t parts,
                                   int64_t outputs) {
  const auto length = static_cast<double>(transform.length);
  std::vector<double> matrix;
  for (int64_t input = 0; input < inputs; ++input) {
    double gain = transform.is_inverse ? 1 / length : 1;
    // These frequencies also stand for their mirror images.
    if (transform.gives_real() && input > 0 && 2 * input < transform.length) gain *= 2;
    for (int64_t part = 0; part < parts; ++part) {
      for (int64_t output = 0; output < outputs; ++output) {
        const double angle =
            kTurn * static_cast<double>(input * output % transform.length) / length;
        const double cosine = gain * std::cos(angle);
        const double sine = gain * std::sin(transform.is_inverse ? angle : -angle);
        matrix.push_back(part == 0 ? cosine : -sine);
        if (!transform.gives_real()) matrix.push_back(part == 0 ? sine : cosine);
      }
    }
  }
  return matrix;
}

// Transforms [..., samples, 1 or 2]. A plain sum loses more than an FFT, so it is taken in f64.
Tensor fourier(Tensor x, const Transform& transform) {
  require(transform.length > 0, "the length is ", transform.length);
  const int64_t parts = x.dim(-1);
  require(parts == 1 || parts == 2, "the last axis of ", x.shape(), " needs extent 1 or 2");
  const int64_t inputs =
      std::min(x.dim(-2), transform.gives_real() ? transform.half() : transform.length);
  const int64_t outputs =
      transform.is_one_sided && !transform.is_inverse ? transform.half() : transform.length;
  const int64_t output_parts = transform.gives_real() ? 1 : 2;
  x.builder().plan_table(outputs, std::max<int64_t>(inputs, 1) * parts * output_parts);

  const Tensor matrix = x.builder().constant(DType::f64, {inputs * parts, outputs * output_parts},
                                             fourier_matrix(transform, inputs, parts, outputs));
  const Tensor rows = as_matrix(cast(slice(x, -2, 0, inputs), DType::f64), -2);
  return reshape(cast(matmul(rows, matrix), x.dtype()),
                 subshape(x.shape(), 0, x.rank() - 2) + Shape{outputs, output_parts});
}

Tensor lower_dft(Op& op) {
  const Tensor x = op.input(0);
  int64_t axis = op.opset() < 20 ? op.get_int("axis", 1) : -2;
  if (op.has_input(2)) axis = op.known_int(2);
  require(normalize_axis(axis, x.rank()) < x.rank() - 1, "the last axis cannot be transformed");
  Transform transform{x.dim(axis), op.get_flag("inverse"), op.get_flag("onesided")};
  if (transform.gives_real()) transform.length = 2 * (x.dim(axis) - 1);
  if (op.has_input(1)) transform.length = op.known_int(1);
  return move_axis(fourier(move_axis(x, axis, -2), transform), -2, axis);
}

Tensor lower_stft(Op& op) {
  Tensor signal = op.input(0);
  if (signal.rank() == 2) signal = unsqueeze(signal, 2);
  require_rank(signal, 3, "the signal");
  const int64_t step = op.known_int(1);
  const Tensor window = op.optional_input(2);
  const int64_t length = op.has_input(3) ? op.known_int(3) : window ? window.dim(0) : signal.dim(1);
  require(step > 0 && length > 0 && length <= signal.dim(1), "frames of ", length, " at steps of ",
          step, " do not fit ", signal.dim(1), " samples");
  const Tensor starts = op.builder().iota(((signal.dim(1) - length) / step) + 1) * step;
  Tensor frames = gather(signal, unsqueeze(starts, 1) + op.builder().iota(length), 1);
  if (window) frames = frames * reshape(window, {length, 1});
  return fourier(frames, {.length = length, .is_one_sided = op.get_flag("onesided", true)});
}

// a0 - a1 cos(t) + a2 cos(2 t)
Tensor cosine_window(Op& op, double a0, double a1, double a2) {
  const int64_t size = op.known_int(0);
  const Tensor cell = cast(op.builder().iota(size), DType::f64);
  const Tensor angle = kTurn * cell / (op.get_flag("periodic", true) ? size : size - 1);
  return cast(a0 - a1 * unary("cos", angle) + a2 * unary("cos", 2 * angle),
              op.get_dtype("output_datatype", DType::f32));
}

Tensor lower_hamming_window(Op& op) {
  if (op.opset() < 29) return cosine_window(op, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(op, op.get_float("alpha", 0.54), op.get_float("beta", 0.46), 0);
}

Tensor lower_mel_weight_matrix(Op& op) {
  const Extent bands = op.known_int(0);
  const Extent length = op.known_int(1);
  const auto number = [&](size_t index) { return cast(as_scalar(op.input(index)), DType::f64); };
  const auto to_mel = [](Tensor hertz) { return log(1 + hertz / 700); };

  // Each band is a triangle over three neighbouring edges, which are evenly spaced in mels.
  const Extent edge_count = bands + 2;
  const Tensor lowest = to_mel(number(3));
  const Tensor spacing = (to_mel(number(4)) - lowest) / edge_count.number();
  const Tensor mels = lowest + spacing * cast(op.builder().iota(edge_count), DType::f64);
  const Tensor edges = floor((length + 1).number() * 700.0 * unary("expm1", mels) / number(2));
  const Tensor left = slice(edges, 0, 0, bands);
  const Tensor centre = slice(edges, 0, 1, bands);
  const Tensor right = slice(edges, 0, 2, bands);
  const Tensor bin = unsqueeze(cast(op.builder().iota(length / 2 + 1), DType::f64), 1);
  const Tensor slope =
      select(bin < centre, (bin - left) / (centre - left), (right - bin) / (right - centre));
  return cast(select(equal(bin, centre), 1, maximum(slope, 0)),
              op.get_dtype("output_datatype", DType::f32));
}

}  // namespace

Operators signal_operators() {
  return {
      {"BlackmanWindow", 17, [](Op& op) { return cosine_window(op, 0.42, 0.5, 0.08); }},
      {"DFT", 17, lower_dft, "A matrix product, so the time is quadratic in the length"},
      {"HammingWindow", 17, lower_hamming_window},
      {"HannWindow", 17, [](Op& op) { return cosine_window(op, 0.5, 0.5, 0); }},
      {"MelWeightMatrix", 17, lower_mel_weight_matrix},
      {"STFT", 17, lower_stft, "As DFT"},
  };
}

}  // namespace graft::onnx
