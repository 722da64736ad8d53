// Activations that recurrent layers and fused operators name in an attribute.
#pragma once

#include <span>

#include "expression/tensor.hpp"

namespace graft::onnx {

struct Activation {
  std::string_view name;
  std::vector<double> parameters;  // Alpha and beta, as far as it takes them.
  Tensor (*formula)(Tensor x, std::span<const double> parameters);

  bool operator==(const Activation&) const = default;
  Tensor operator()(Tensor x) const { return formula(x, parameters); }
};

// With the defaults of the operator of that name, whose case does not matter.
Activation find_activation(std::string_view name);

}  // namespace graft::onnx
