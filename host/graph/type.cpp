#include "graph/type.hpp"

#include "graph/limits.hpp"

namespace graft::host {

Type Type::from_c(graft_type type) {
  const auto dtype = static_cast<DType>(type.dtype);
  if (!parse_dtype(to_string(dtype))) throw invalid_input("unknown element type ", type.dtype);
  if (type.rank > kMaxRank)
    throw unsupported("a tensor of rank ", type.rank, " is past the limit of ", kMaxRank);
  return {dtype, Extents(type.shape, type.shape + type.rank)};
}

size_t Type::byte_size() const {
  if (!is_static()) throw unsupported("an open dimension stands where a fixed one is needed");
  return byte_size_of(dtype, shape);
}

size_t byte_size_of(DType dtype, const Dims& shape) {
  int64_t bytes = byte_width(dtype);
  for (const int64_t extent : shape) {
    if (extent < 0) throw invalid_input("an extent of ", extent, " is negative");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes) ||
        bytes > kMaxTensorBytes) {
      throw unsupported("a tensor of type ", dtype, shape, " is past the limit of ",
                        kMaxTensorBytes >> 30, " GiB");
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

}  // namespace graft::host
