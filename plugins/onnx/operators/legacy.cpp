// Operators that left the standard before its opset 10, and that ONNX Runtime still runs.
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

Tensor lower_crop(Op& op) {
  Tensor x = op.input(0);
  require_rank(x, 4, "the input");
  const Dims border = op.get_ints("border");  // Left, top, right and bottom.
  const Dims size = op.get_ints("scale", {});
  require(border.size() == 4 && (size.empty() || size.size() == 2),
          "border needs 4 entries, and scale 2");
  for (const int64_t axis : {2, 3}) {
    const Extent first = border[3 - axis];
    x = slice(x, axis, first,
              size.empty() ? x.extent(axis) - first - border[5 - axis] : size[axis - 2]);
  }
  return x;
}

Tensor lower_image_scaler(Op& op) {
  const Tensor x = op.input(0);
  const std::vector<double> bias = op.get_floats("bias");
  return x * op.get_float("scale", 1) +
         along(op.builder().constant(x.dtype(), {std::ssize(bias)}, bias), 1, x.rank());
}

}  // namespace

Operators legacy_operators() {
  return {
      {"Affine", 1,
       [](Op& op) { return op.get_float("alpha", 1) * op.input(0) + op.get_float("beta", 0); }},
      {"Crop", 1, lower_crop},
      {"ImageScaler", 1, lower_image_scaler},
      {"ParametricSoftplus", 1,
       [](Op& op) { return op.get_float("alpha") * softplus(op.get_float("beta") * op.input(0)); }},
      {"Scale", 1, [](Op& op) { return op.get_float("scale", 1) * op.input(0); }},
      {"ScaledTanh", 1,
       [](Op& op) { return op.get_float("alpha") * tanh(op.get_float("beta") * op.input(0)); }},
  };
}

}  // namespace graft::onnx
