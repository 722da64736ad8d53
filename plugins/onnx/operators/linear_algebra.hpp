// Products that the quantised and fused operators build on.
#pragma once

#include "op.hpp"

namespace graft::onnx {

// NumPy's matmul, in which a vector is a row on the left and a column on the right.
Tensor multiply_matrices(Tensor a, Tensor b);

// alpha * a b + beta * c, with the node's transA and transB. `c` may be false.
Tensor gemm(Op& op, Tensor a, Tensor b, Tensor c, double alpha, double beta);

}  // namespace graft::onnx
