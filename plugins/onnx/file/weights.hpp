// Stored tensors, as the graph has them.
#pragma once

#include "object.hpp"

namespace graft::onnx {

// Adds the tensor to the graph. Its elements are copied once, or mapped if they are external.
Object load(const StoredTensor& stored, Import& import, Builder& builder, Texts& texts);

}  // namespace graft::onnx
