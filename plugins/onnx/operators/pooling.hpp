#pragma once

#include "op.hpp"

namespace graft::onnx {

// AveragePool as the node's attributes describe it.
Tensor average_pool(Op& op, Tensor x);

}  // namespace graft::onnx
