#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

// Statistics are always taken in f32 or better, which meets any stash_type but double.
DType working_type(Op& op, const Tensors& operands) {
  DType dtype = operands[0].dtype();
  for (const Tensor operand : operands) {
    if (!operand || operand.dtype() == dtype) continue;
    dtype = operand.dtype() == DType::f64 || dtype == DType::f64 ? DType::f64 : DType::f32;
  }
  return op.get_dtype("stash_type", DType::f32) == DType::f64 ? DType::f64 : dtype;
}

// A normalising composite, whose operands need one type. The result has that of the first.
Tensor normalize(Op& op, std::string_view composite, Tensors operands, int64_t axis) {
  const DType result_type = operands[0].dtype();
  const DType dtype = working_type(op, operands);
  for (Tensor& operand : operands) operand = cast(operand, dtype);
  const Attributes attributes{{"axis", normalize_axis(axis, operands[0].rank())},
                              {"epsilon", op.get_float("epsilon", 1e-5)}};
  return cast(op.builder().add(composite, operands, attributes), result_type);
}

// With the batch's own statistics, which also move the running ones.
Objects normalize_by_batch(Op& op, double momentum) {
  const Tensor x = widen(op.input(0));
  Dims others = axis_range(0, x.rank());
  std::erase(others, 1);
  const Tensor mean = reduce("mean", x, others);
  const Tensor variance = reduce("mean", (x - mean) * (x - mean), others);
  const auto parameter = [&](size_t index) {
    return with_shape(op.input(index), {x.extent(1)}, "a parameter");
  };
  const Tensor y =
      normalize(op, "batch_norm",
                {op.input(0), parameter(1), parameter(2), flatten(mean), flatten(variance)}, 1);
  const auto moved = [&](Tensor running, Tensor own) {
    return cast(cast(running, x.dtype()) * momentum + flatten(own) * (1 - momentum),
                running.dtype());
  };
  return {y, moved(op.input(3), mean), moved(op.input(4), variance)};
}

Objects lower_batch_normalization(Op& op) {
  op.ignore({"is_test"});
  const double momentum = op.get_float("momentum", 0.9);
  if (op.get_flag("training_mode")) return normalize_by_batch(op, momentum);
  for (size_t i = 1; i < op.output_count(); ++i) {
    if (op.has_output(i)) throw unsupported("training mode is not supported before opset 14");
  }

  Tensor x = op.input(0);
  // Without `spatial`, each cell of a sample has parameters of its own.
  const bool is_per_cell = !op.get_flag("spatial", true);
  if (is_per_cell || x.rank() == 1) x = as_matrix(x, 1);
  const Extent channels = simpler(x.extent(1), product(op.input(1).shape()));
  Tensors operands{with_shape(x, with_extent(x.shape(), 1, channels), "the input")};
  for (size_t i = 1; i <= 4; ++i)
    operands.push_back(with_shape(flatten(op.input(i)), {channels}, "a parameter"));
  const Tensor y = normalize(op, "batch_norm", operands, 1);
  return {x == op.input(0) ? y : reshape(y, op.input(0).shape())};
}

Tensor inverse_root_mean_square(Op& op, Tensor x, const Dims& axes) {
  return 1 / sqrt(reduce("mean", x * x, axes) + op.get_float("epsilon", 1e-5));
}

Objects lower_layer_normalization(Op& op) {
  const Tensor x = op.input(0);
  const Tensor scale = op.input(1);
  const Tensor bias = op.has_input(2) ? op.input(2) : op.builder().scalar(scale.dtype(), 0);
  const int64_t axis = normalize_axis(op.get_int("axis", -1), x.rank());
  const Tensor y = normalize(op, "layer_norm", {x, scale, bias}, axis);
  if (!op.has_output(1) && !op.has_output(2)) return {y};

  const Dims axes = axis_range(axis, x.rank());
  const DType stash = op.get_dtype("stash_type", DType::f32);
  const Tensor mean = reduce("mean", widen(x), axes);
  return {y, cast(mean, stash), cast(inverse_root_mean_square(op, widen(x) - mean, axes), stash)};
}

Objects lower_rms_normalization(Op& op) {
  const Tensor x = op.input(0);
  const Tensor scale = op.input(1);
  const int64_t axis = normalize_axis(op.get_int("axis", -1), x.rank());
  const Tensor operand = cast(x, working_type(op, {x, scale}));
  const Tensor y = cast(normalize(op, "rms_norm", {operand, scale}, axis), scale.dtype());
  if (!op.has_output(1)) return {y};
  return {y, inverse_root_mean_square(op, widen(x), axis_range(axis, x.rank()))};
}

// Normalises each of the groups of channels in each sample.
Tensor normalize_groups(Op& op, Extent groups, bool has_parameters_per_group) {
  const Tensor x = op.input(0);
  const Extent members = groups == x.extent(1) ? 1 : divide_evenly(x.extent(1), groups, "channels");
  const Extent cells = product(subshape(x.shape(), 2));
  const auto parameter = [&](size_t index) {
    const Extent in_group = has_parameters_per_group ? 1 : members;
    return reshape(
        with_shape(op.input(index), {groups * in_group}, index == 1 ? "the scale" : "the bias"),
        {groups, in_group, 1});
  };
  const Tensor grouped = reshape(x, {x.extent(0), groups, members, cells});
  return reshape(normalize(op, "layer_norm", {grouped, parameter(1), parameter(2)}, 2), x.shape());
}

Tensor lower_instance_normalization(Op& op) {
  return normalize_groups(op, op.input(0).extent(1), false);
}

Tensor lower_group_normalization(Op& op) {
  return normalize_groups(op, op.get_int("num_groups"), op.opset() < 21);
}

Tensor lower_mean_variance_normalization(Op& op) {
  const Tensor x = op.input(0);
  Dims axes = op.get_ints("axes", {0, 2, 3});
  if (axes.empty()) axes = axis_range(0, x.rank());
  const Tensor centred = x - reduce("mean", x, axes);
  return centred / (sqrt(reduce("mean", centred * centred, axes)) + op.get_float("epsilon", 1e-9));
}

Tensor lower_lp_normalization(Op& op) {
  const Tensor x = op.input(0);
  const Dims axes{op.get_int("axis", -1)};
  const int64_t order = op.get_int("p", 2);
  require(order == 1 || order == 2, "p is ", order, ", and has to be 1 or 2");
  const Tensor norm = order == 1 ? reduce("sum", abs(x), axes) : sqrt(reduce("sum", x * x, axes));
  return select(equal(norm, 0), 0, x / norm);
}

Tensor lower_lrn(Op& op) {
  const Tensor x = op.input(0);
  const int64_t size = op.get_int("size");
  require(size > 0, "the size is ", size);
  // The channels become a spatial axis, for a pool to slide along.
  const Shape planes{x.extent(0), 1, x.extent(1), product(subshape(x.shape(), 2))};
  const Tensor sums = unary("pool", reshape(x * x, planes),
                            {{"kind", "sum"},
                             {"window", Dims{size, 1}},
                             {"pads_before", Dims{(size - 1) / 2, 0}},
                             {"pads_after", Dims{size / 2, 0}}});
  const double gain = op.get_float("alpha", 1e-4) / static_cast<double>(size);
  return x /
         pow(op.get_float("bias", 1) + gain * reshape(sums, x.shape()), op.get_float("beta", 0.75));
}

}  // namespace

Operators normalization_operators() {
  return {
      {"BatchNormalization", 6, lower_batch_normalization, "In training mode from opset 14"},
      {"GroupNormalization", 18, lower_group_normalization},
      {"InstanceNormalization", 6, lower_instance_normalization},
      {"LayerNormalization", 1, lower_layer_normalization,
       "ONNX Runtime's optimiser writes it before opset 17 too"},
      {"LpNormalization", 1, widened(lower_lp_normalization)},
      {"LRN", 1, widened(lower_lrn)},
      {"MeanVarianceNormalization", 9, widened(lower_mean_variance_normalization)},
      {"RMSNormalization", 23, lower_rms_normalization},
      {"SimplifiedLayerNormalization", 1, lower_rms_normalization,
       "ONNX Runtime's name for RMSNormalization"},
  };
}

}  // namespace graft::onnx
