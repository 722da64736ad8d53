// Weights of a few bits, in blocks that each have a scale. They stay packed.
#pragma once

#include "op.hpp"

namespace graft::onnx {

// What DequantizeLinear gives for a constant matrix of small integers, by way of packed blocks.
// False if the operands do not suit that.
Tensor dequantize_packed(Op& op, int bits);

}  // namespace graft::onnx
