// Softmax, the norms and attention, computed from their definitions and rounded once.
#include <optional>
#include <span>

#include "kernels/arithmetic.hpp"
#include "kernels/matrix_product.hpp"

namespace graft::reference {
namespace {

// Subtracts the maximum from a line, and returns the sum of the exponentials of what is left.
double shift_by_maximum(std::span<double> line) {
  double top = lowest<double>(DType::f64);
  for (const double x : line) top = maximum(top, x);
  double sum = 0;
  for (double& x : line) {
    x -= top;
    sum += std::exp(x);
  }
  return sum;
}

void apply_softmax(std::span<double> line) {
  const double sum = shift_by_maximum(line);
  for (double& x : line) x = std::exp(x) / sum;
}

void apply_log_softmax(std::span<double> line) {
  shift_by_maximum(line);
  // Apart from the maximum's own 1, which would swallow small terms.
  double rest = static_cast<double>(std::ranges::count(line, 0.0)) - 1;
  for (const double x : line) rest += x == 0 ? 0 : std::exp(x);
  for (double& x : line) x -= std::log1p(rest);
}

template <void (*Apply)(std::span<double>)>
void map_lines(Call& call) {
  const Tensor& x = call.input(0);
  const Lines lines(x, call.get_int("axis"));
  std::vector<double> numbers(lines.length);
  for (const int64_t line : call.range(lines.count)) {
    for (const int64_t k : call.range(lines.length)) numbers[k] = x.get(lines.index(line, k));
    Apply(numbers);
    for (const int64_t k : call.range(lines.length))
      call.output().set(lines.index(line, k), numbers[k]);
  }
}

void batch_norm(Call& call) {
  const Tensor& x = call.input(0);
  const Tensor& scale = call.input(1);
  const Tensor& bias = call.input(2);
  const Tensor& mean = call.input(3);
  const Tensor& variance = call.input(4);
  const double epsilon = call.get_float("epsilon");
  const Lines lines(x, call.get_int("axis"));
  for (const int64_t i : call.range(x.size())) {
    const int64_t channel = i / lines.stride % lines.length;
    const double deviation = std::sqrt(variance.get(channel) + epsilon);
    const double normal = (x.get(i) - mean.get(channel)) / deviation;
    call.output().set(i, (normal * scale.get(channel)) + bias.get(channel));
  }
}

// Gives `store` each element's index and normalised value, in order.
void normalise_rows(Call& call, bool subtract_mean, const auto& store) {
  const Tensor& x = call.input(0);
  const double epsilon = call.get_float("epsilon");
  const int64_t axis = call.get_int("axis");
  const int64_t length = x.size(axis, x.rank());
  for (const int64_t row : call.range(x.size(0, axis))) {
    const int64_t first = row * length;
    const auto mean_of = [&](const auto& function) {
      double sum = 0;
      for (const int64_t k : call.range(length)) sum += function(x.get(first + k));
      return sum / static_cast<double>(length);
    };
    const double mean = subtract_mean ? mean_of([](double value) { return value; }) : 0;
    const double variance = mean_of([&](double value) { return (value - mean) * (value - mean); });
    for (const int64_t k : call.range(length))
      store(first + k, (x.get(first + k) - mean) / std::sqrt(variance + epsilon));
  }
}

void layer_norm(Call& call) {
  const Tensor& y = call.output();
  Broadcast scale(call.input(1), y.dims());
  Broadcast bias(call.input(2), y.dims());
  normalise_rows(call, true, [&](int64_t i, double normal) {
    y.set(i, (normal * scale.next()) + bias.next());
  });
}

void rms_norm(Call& call) {
  const Tensor& y = call.output();
  Broadcast scale(call.input(1), y.dims());
  normalise_rows(call, false, [&](int64_t i, double normal) { y.set(i, normal * scale.next()); });
}

void attention(Call& call) {
  const Tensor& q = call.input(0);
  const Tensor& k = call.input(1);
  const Tensor& v = call.input(2);
  const Tensor& y = call.output();
  const double scale = call.get_float("scale");
  const int64_t queries = q.dim(-2);
  const int64_t keys = k.dim(-2);
  const int64_t depth = q.dim(-1);
  const int64_t width = v.dim(-1);

  Dims score_dims = q.dims();
  score_dims.back() = keys;
  std::optional<Broadcast> mask;
  if (call.input_count() > 3) mask.emplace(call.input(3), score_dims);

  std::vector<double> scores(queries * keys);
  for (const int64_t head : call.range(q.size(0, q.rank() - 2))) {
    multiply_matrices<double>(
        call, {.rows = queries, .depth = depth, .columns = keys},
        [&](int64_t query, int64_t d) { return q.get((((head * queries) + query) * depth) + d); },
        [&](int64_t d, int64_t key) { return k.get((((head * keys) + key) * depth) + d); },
        [&](int64_t query, int64_t key, double sum) {
          scores[(query * keys) + key] = scale * sum;
        });
    if (mask) {
      for (double& score : scores) score += mask->next();
    }
    for (const int64_t query : call.range(queries))
      apply_softmax(std::span(scores).subspan(query * keys, keys));
    multiply_matrices<double>(
        call, {.rows = queries, .depth = keys, .columns = width},
        [&](int64_t query, int64_t key) { return scores[(query * keys) + key]; },
        [&](int64_t key, int64_t e) { return v.get((((head * keys) + key) * width) + e); },
        [&](int64_t query, int64_t e, double sum) {
          y.set((((head * queries) + query) * width) + e, sum);
        });
  }
}

}  // namespace

KernelTable composite_kernels() {
  return {
      {"softmax", map_lines<apply_softmax>},
      {"log_softmax", map_lines<apply_log_softmax>},
      {"batch_norm", batch_norm},
      {"layer_norm", layer_norm},
      {"rms_norm", rms_norm},
      {"attention", attention},
  };
}

}  // namespace graft::reference
