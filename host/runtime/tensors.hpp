// The caller's tensors.
#pragma once

#include <string_view>

#include "graph/type.hpp"

namespace graft::host {

inline std::byte* address_of(const graft_tensor& tensor) {
  return tensor.data ? static_cast<std::byte*>(tensor.data) + tensor.byte_offset : nullptr;
}

// Throws `invalid_input` unless it is dense, in the host's memory and aligned for its elements.
void check_layout(const graft_tensor& tensor);

// Both take a tensor that has passed `check_layout`.
Type type_of(const graft_tensor& tensor);
// Any extent fits one that is open.
bool fits_type(const graft_tensor& tensor, const Type& type);

}  // namespace graft::host
