#include "support/affine.hpp"

#include <cmath>
#include <functional>

#include "support/values.hpp"

namespace graft::passes {
namespace {

// An affine map along one axis of its input. With one channel, any axis will do.
struct AxisStep {
  Value input;
  int64_t axis = 0;
  Affine affine;
};

std::optional<AxisStep> read_batch_norm(Node node) {
  const std::vector<Value> inputs = node.inputs();
  if (!std::all_of(inputs.begin() + 1, inputs.end(), std::mem_fn(&Value::is_constant)))
    return std::nullopt;
  Affine affine{inputs[1].to_vector<double>(), inputs[2].to_vector<double>()};
  const std::vector<double> mean = inputs[3].to_vector<double>();
  const std::vector<double> variance = inputs[4].to_vector<double>();
  const double epsilon = node.get_float("epsilon");
  for (size_t c = 0; c < mean.size(); ++c) {
    affine.scale[c] /= std::sqrt(variance[c] + epsilon);
    affine.shift[c] -= mean[c] * affine.scale[c];
  }
  return AxisStep{inputs[0], node.get_int("axis"), affine};
}

std::optional<AxisStep> read_arithmetic(Node node) {
  const bool constant_is_first = node.input(0).is_constant();
  const Value x = node.input(constant_is_first ? 1 : 0);
  const Value constant = node.input(constant_is_first ? 0 : 1);
  if (!constant.is_constant() || x.shape() != node.output().shape()) return std::nullopt;
  if (node.is("div") && constant_is_first) return std::nullopt;
  if (without_units(constant.shape()).size() > 1) return std::nullopt;

  const Dims dims = constant.dims();
  const int64_t own_axis = std::ranges::max_element(dims) - dims.begin();
  const std::vector<double> numbers = constant.to_vector<double>();
  const std::string op = node.op();
  Affine affine = Affine::identity(std::ssize(numbers));
  for (size_t c = 0; c < numbers.size(); ++c) {
    if (op == "mul") affine.scale[c] = numbers[c];
    if (op == "div") affine.scale[c] = 1 / numbers[c];
    if (op == "add") affine.shift[c] = numbers[c];
    if (op == "sub") {
      affine.scale[c] = constant_is_first ? -1 : 1;
      affine.shift[c] = constant_is_first ? numbers[c] : -numbers[c];
    }
  }
  return AxisStep{x, x.rank() - constant.rank() + own_axis, affine};
}

std::optional<AxisStep> read_step(Node node) {
  if (node.is("batch_norm")) return read_batch_norm(node);
  if (node.is("neg")) return AxisStep{node.input(0), 0, {{-1}, {0}}};
  if (node.is("mul") || node.is("div") || node.is("add") || node.is("sub"))
    return read_arithmetic(node);
  return std::nullopt;
}

// How many of the `fine` channels in a row make up one of the `coarse`; 0 if they do not nest.
int64_t channels_per_group(Channels fine, Channels coarse) {
  if (fine.stride == 0 || coarse.stride == 0 || coarse.count == 0) return 0;
  int64_t run = fine.stride == coarse.stride ? 1 : 0;
  if (fine.stride.is_number() && coarse.stride.is_number() &&
      coarse.stride.number() % fine.stride.number() == 0) {
    run = coarse.stride.number() / fine.stride.number();
  }
  return run > 0 && fine.count % (run * coarse.count) == 0 ? run : 0;
}

bool all_finite(const std::vector<double>& numbers) {
  return std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); });
}

}  // namespace

Affine Affine::identity(int64_t channels) {
  return {std::vector<double>(channels, 1), std::vector<double>(channels, 0)};
}

bool Affine::has_shift() const {
  return std::ranges::any_of(shift, [](double number) { return number != 0; });
}

bool Affine::has_positive_scale() const {
  return std::ranges::all_of(scale, [](double number) { return number > 0; });
}

Affine Affine::then(const Affine& next) const {
  Affine both = next;
  for (size_t c = 0; c < scale.size(); ++c) {
    both.scale[c] *= scale[c];
    both.shift[c] += shift[c] * next.scale[c];
  }
  return both;
}

std::optional<AffineStep> as_affine(Node node, Channels channels) {
  const std::optional<AxisStep> step = read_step(node);
  // inf * (a + b) is not inf * a + inf * b.
  if (!step || !all_finite(step->affine.scale) || !all_finite(step->affine.shift))
    return std::nullopt;
  const int64_t count = std::ssize(step->affine.scale);
  const int64_t run =
      count == 1
          ? 1
          : channels_per_group(channels, {stride_of(step->input.shape(), step->axis), count});
  if (run == 0) return std::nullopt;

  Affine affine = Affine::identity(channels.count);
  for (int64_t c = 0; c < channels.count; ++c) {
    affine.scale[c] = step->affine.scale[(c / run) % count];
    affine.shift[c] = step->affine.shift[(c / run) % count];
  }
  return AffineStep{step->input, affine};
}

}  // namespace graft::passes
