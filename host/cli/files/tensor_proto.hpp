// ONNX's TensorProto, the .pb files of its test data.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "files/array.hpp"

namespace graft::cli {

struct TensorProto {
  std::string name;
  Tensor array;
};

// Protocol buffers have no signature, so this looks at which field comes first.
bool resembles_tensor_proto(std::string_view file);

// What the start of a file says, if its writer has put the type first, as all common ones do.
std::optional<ArrayType> peek_tensor_proto(std::string_view start);

// Throws `invalid_input`.
TensorProto parse_tensor_proto(std::string_view file);

}  // namespace graft::cli
