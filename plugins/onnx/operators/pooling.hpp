#pragma once

#include "op.hpp"

namespace graft::onnx {

// As the node's attributes describe them.
Tensor average_pool(Op& op, Tensor x);
Tensor max_pool(Op& op, Tensor x);

}  // namespace graft::onnx
