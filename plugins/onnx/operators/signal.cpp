// Fourier transforms and their windows.
#include <numbers>
#include <numeric>

#include "operators/fourier.hpp"
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

// Transforms [..., samples, 1 or 2], cut or padded to `length` samples.
Tensor transform(Op& op, Tensor x, Extent length, bool is_inverse, bool is_one_sided) {
  Builder& builder = op.builder();
  builder.require_at_most(1, length, "the length has to be positive");
  const Shape leading = subshape(x.shape(), 0, x.rank() - 2);
  Tensor rows = reshape(widen(x), Shape{product(leading)} + subshape(x.shape(), x.rank() - 2));
  if (const Extent parts = rows.extent(2); parts != 1 && parts != 2) {
    builder.require_at_most(parts, 2,
                            concat("the last axis of ", x.shape(), " needs extent 1 or 2"));
    rows = pad_axis(rows, 2, 0, Extent(2) - parts, 0);
  }
  const bool gives_real = is_inverse && is_one_sided;
  const Extent half = (length / 2) + 1;
  const Extent taken = gives_real ? half : length;
  const Extent kept = Extent::min(rows.extent(1), taken);
  rows = pad_axis(slice(rows, 1, 0, kept), 1, 0, taken - kept, 0);
  if (gives_real) {
    // The frequencies that are left out mirror those given, which then count twice.
    const Tensor frequency = unsqueeze(builder.iota(half), 1);
    const Tensor has_mirror = (frequency > 0) & (2 * frequency < builder.number(length));
    rows = pad_axis(select(has_mirror, 2 * rows, rows), 1, 0, length - half, 0);
  }
  Tensor y = fourier(op, rows, is_one_sided && !is_inverse ? half : length, is_inverse);
  if (gives_real) y = slice(y, 2, 0, 1);
  if (is_inverse) y = y / cast(builder.number(length), y.dtype());
  return reshape(cast(y, x.dtype()), leading + subshape(y.shape(), 1));
}

Tensor lower_dft(Op& op) {
  const bool is_inverse = op.get_flag("inverse");
  const bool is_one_sided = op.get_flag("onesided");
  const auto along_axis = [&](Tensor x, int64_t axis) {
    require(normalize_axis(axis, x.rank()) < x.rank() - 1, "the last axis cannot be transformed");
    const Extent own = is_inverse && is_one_sided ? (x.extent(axis) - 1) * 2 : x.extent(axis);
    const Extent length = op.has_input(1) ? op.size(1) : own;
    return move_axis(transform(op, move_axis(x, axis, -2), length, is_inverse, is_one_sided), -2,
                     axis);
  };
  const Tensor x = op.input(0);
  if (!op.has_input(2)) return along_axis(x, op.opset() < 20 ? op.get_int("axis", 1) : -2);
  if (const std::optional<Dims> axis = op.fixed_ints(2); axis && axis->size() == 1)
    return along_axis(x, axis->front());
  const Tensor shape = op.builder().list(x.shape());
  const Tensor is_axis = axis_flags(op.input(2), x.rank()) > 0;
  const Tensor y = along_axis(around_axis(op, x, op.input(2), /*trailing_axes=*/1), 1);
  const Tensor extents =
      slice(select(is_axis, op.builder().number(y.extent(1)), shape), 0, 0, x.rank() - 1);
  return reshape(y, op.sizes_of(extents) + Shape{y.extent(-1)});
}

Tensor lower_stft(Op& op) {
  Builder& builder = op.builder();
  Tensor signal = op.input(0);
  if (signal.rank() == 2) signal = unsqueeze(signal, 2);
  require_rank(signal, 3, "the signal");
  const Extent step = op.size(1);
  const Tensor window = op.optional_input(2);
  const Extent length = op.has_input(3) ? op.size(3) : window ? window.extent(0) : signal.extent(1);
  builder.require_at_most(1, step, "the step has to be positive");
  builder.require_at_most(length, signal.extent(1), "the signal is shorter than a frame");
  const Extent count = ((signal.extent(1) - length) / Extent::max(step, 1)) + 1;
  // Frames are made of runs of samples, which move together.
  const int64_t run = is_static({step, length})
                          ? std::max<int64_t>(std::gcd(step.number(), length.number()), 1)
                          : 1;
  const Extent runs = signal.extent(1) / run;
  const Tensor source =
      reshape(slice(signal, 1, 0, runs * run), {signal.extent(0), runs, signal.extent(2) * run});
  const Tensor starts = builder.iota(count) * builder.number(step / run);
  Tensor frames = reshape(gather(source, unsqueeze(starts, 1) + builder.iota(length / run), 1),
                          {signal.extent(0), count, length, signal.extent(2)});
  if (window) frames = frames * reshape(window, {length, 1});
  return transform(op, frames, length, /*is_inverse=*/false, op.get_flag("onesided", true));
}

// a0 - a1 cos(t) + a2 cos(2 t)
Tensor cosine_window(Op& op, double a0, double a1, double a2) {
  const Extent size = op.size(0);
  const Tensor period =
      cast(op.builder().number(size), DType::f64) - (op.get_flag("periodic", true) ? 0 : 1);
  const Tensor cell = cast(op.builder().iota(size), DType::f64);
  const Tensor angle = 2 * std::numbers::pi * cell / period;
  return cast(a0 - a1 * unary("cos", angle) + a2 * unary("cos", 2 * angle),
              op.get_dtype("output_datatype", DType::f32));
}

Tensor lower_hamming_window(Op& op) {
  if (op.opset() < 29) return cosine_window(op, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(op, op.get_float("alpha", 0.54), op.get_float("beta", 0.46), 0);
}

Tensor lower_mel_weight_matrix(Op& op) {
  const Extent bands = op.size(0);
  const Extent length = op.size(1);
  const auto real = [&](Extent extent) { return cast(op.builder().number(extent), DType::f64); };
  const auto number = [&](size_t index) { return cast(as_scalar(op.input(index)), DType::f64); };
  const auto to_mel = [](Tensor hertz) { return log(1 + hertz / 700); };

  // Each band is a triangle over three neighbouring edges, which are evenly spaced in mels.
  const Extent edge_count = bands + 2;
  const Tensor lowest = to_mel(number(3));
  const Tensor spacing = (to_mel(number(4)) - lowest) / real(edge_count);
  const Tensor mels = lowest + spacing * cast(op.builder().iota(edge_count), DType::f64);
  const Tensor edges = floor(real(length + 1) * 700.0 * unary("expm1", mels) / number(2));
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
      {"DFT", 17, lower_dft},
      {"HammingWindow", 17, lower_hamming_window},
      {"HannWindow", 17, [](Op& op) { return cosine_window(op, 0.5, 0.5, 0); }},
      {"MelWeightMatrix", 17, lower_mel_weight_matrix},
      {"STFT", 17, lower_stft},
  };
}

}  // namespace graft::onnx
