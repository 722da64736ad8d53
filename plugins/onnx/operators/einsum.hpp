#pragma once

#include "expression/tensor.hpp"

namespace graft::onnx {

// Contracts the operands from left to right, each pair in one matmul.
Tensor einsum(std::string equation, const Tensors& operands);

}  // namespace graft::onnx
