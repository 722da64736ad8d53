// What ONNX Runtime's fused operators share with their quantised forms.
#pragma once

#include <functional>

#include "op.hpp"

namespace graft::onnx {

inline Tensor plus_optional(Tensor x, Tensor addend) { return addend ? x + addend : x; }

// Attention, from its one product on. The last three may be false.
Objects attend_packed(Op& op, Tensor packed, Tensor padding, Tensor past, Tensor bias);

// EmbedLayerNormalization. `as_real` takes what was read of the input with that index.
Objects embed_tokens(Op& op, Tensor positions,
                     const std::function<Tensor(Tensor, size_t)>& as_real);

}  // namespace graft::onnx
