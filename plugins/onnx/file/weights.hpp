// Element types and stored tensors, as the graph has them.
#pragma once

#include "expression/tensor.hpp"
#include "file/model.hpp"

namespace graft::onnx {

// Takes a TensorProto.DataType. Refuses a type that the graph does not have.
DType to_dtype(int64_t element_type);

// Adds the tensor to the graph. Its elements are copied once, or mapped if they are external.
Tensor load(const StoredTensor& stored, Import& import, Builder& builder);

}  // namespace graft::onnx
