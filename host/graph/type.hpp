// The type of a value.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "graft/cxx/dtype.hpp"
#include "graft/graph_types.h"
#include "support/constant.hpp"

namespace graft::host {

// Numbers, or handles into the graph's ExtentTable. Without symbols it is a Dims.
using Extents = std::vector<graft_extent>;

struct Type {
  DType dtype = DType::f32;
  Extents shape;

  // Throws `invalid_input` on an unknown element type.
  static Type from_c(graft_type type);
  // Borrows from this object.
  graft_type to_c() const {
    return {graft::to_c(dtype), static_cast<uint32_t>(shape.size()), shape.data()};
  }

  bool is_static() const {
    return std::ranges::all_of(shape, [](graft_extent extent) { return extent >= 0; });
  }
  // Throws `unsupported` if the type is symbolic or past the limits.
  size_t byte_size() const;

  bool operator==(const Type&) const = default;
};

// Throws on a negative extent, and past the limits.
size_t byte_size_of(DType dtype, const Dims& shape);

}  // namespace graft::host
