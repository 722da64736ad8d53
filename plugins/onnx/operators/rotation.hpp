// Rotary embeddings.
#pragma once

#include "op.hpp"

namespace graft::onnx {

// Turns the first pairs of each head of `x`, [batch, step, head, depth]. The cosines and the sines
// are [batch, step, pair], where the batch may be 1.
Tensor rotate(Tensor x, Tensor cosines, Tensor sines, bool is_interleaved);

// The first `pairs` columns of a table's rows. A position outside it fails the run.
Tensor rows_at(Tensor table, Tensor positions, Extent pairs);

}  // namespace graft::onnx
