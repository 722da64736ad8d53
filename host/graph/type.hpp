// The type of a value, and the elements of a constant.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "graft/cxx/dtype.hpp"
#include "graft/graph_types.h"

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

// Immutable bytes that copies share. They are freed with the last copy.
class Constant {
 public:
  Constant() = default;
  // A view of memory that `owner` keeps alive, such as a mapped file.
  Constant(std::shared_ptr<const void> owner, std::span<const std::byte> bytes)
      : owner_(std::move(owner)), bytes_(bytes) {}

  // Zeroed memory aligned to GRAFT_ALIGNMENT. Fill in `*elements` before anyone reads it.
  static Constant allocate(size_t size, std::byte** elements);
  static Constant copy_of(std::span<const std::byte> bytes);

  std::span<const std::byte> bytes() const { return bytes_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

 private:
  std::shared_ptr<const void> owner_;
  std::span<const std::byte> bytes_;
};

}  // namespace graft::host
