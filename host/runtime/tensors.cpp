#include "runtime/tensors.hpp"

#include "graph/limits.hpp"

namespace graft::host {
namespace {

std::span<const int64_t> shape_of(const graft_tensor& tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.rank)};
}

// The stride of an axis of one element means nothing, and libraries put anything there.
bool is_dense(const graft_tensor& tensor) {
  if (!tensor.strides || std::ranges::count(shape_of(tensor), 0) > 0) return true;
  uint64_t expected = 1;
  for (int32_t axis = tensor.rank - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] != 1 && static_cast<uint64_t>(tensor.strides[axis]) != expected)
      return false;
    expected *= tensor.shape[axis];
  }
  return true;
}

}  // namespace

void check_layout(const graft_tensor& tensor) {
  const auto dtype = static_cast<DType>(tensor.dtype);
  if (!parse_dtype(to_string(dtype))) throw invalid_input("the tensor has an unknown element type");
  if (tensor.rank < 0 || (tensor.rank > 0 && !tensor.shape))
    throw invalid_input("the tensor has no shape");
  if (static_cast<size_t>(tensor.rank) > kMaxRank)
    throw invalid_input("the tensor has rank ", tensor.rank, ", above the limit of ", kMaxRank);
  if (std::ranges::any_of(shape_of(tensor), [](int64_t extent) { return extent < 0; }))
    throw invalid_input("the tensor has a negative extent");
  if (tensor.memory != GRAFT_MEMORY_HOST) throw invalid_input("the tensor is not in host memory");
  if (!is_dense(tensor)) throw invalid_input("the tensor is not dense and row-major");
  if (reinterpret_cast<uintptr_t>(address_of(tensor)) % byte_width(dtype) != 0)
    throw invalid_input("the tensor is not aligned for its elements");
}

Type type_of(const graft_tensor& tensor) {
  return {static_cast<DType>(tensor.dtype), {tensor.shape, tensor.shape + tensor.rank}};
}

bool fits_type(const graft_tensor& tensor, const Type& type) {
  const auto fits = [](int64_t given, graft_extent wanted) {
    return wanted < 0 || given == wanted;
  };
  return tensor.dtype == to_c(type.dtype) && std::ranges::equal(shape_of(tensor), type.shape, fits);
}

}  // namespace graft::host
