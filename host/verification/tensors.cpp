#include "verification/tensors.hpp"

#include <cmath>
#include <cstring>

#include "runtime/tensors.hpp"

namespace graft::host {

graft_tensor view_of(const Type& type, const Constant& elements) {
  return {const_cast<std::byte*>(elements.bytes().data()), GRAFT_MEMORY_HOST, 0,
          static_cast<int32_t>(type.shape.size()),         to_c(type.dtype),  type.shape.data()};
}

graft_allocator allocator_of(HostTensors& outputs) {
  const auto allocate = [](void* self, uint64_t index, const graft_tensor* tensor, uint64_t size) {
    HostTensor& output = static_cast<HostTensors*>(self)->at(index);
    auto* elements = const_cast<std::byte*>(output.elements.bytes().data());
    if (!elements || output.type != type_of(*tensor)) {
      output = {type_of(*tensor), Constant::allocate(size, &elements)};
      std::fill_n(elements, size, std::byte{0x7b});
    }
    return static_cast<void*>(elements);
  };
  return {allocate, &outputs};
}

Constant made_up(const Type& type, std::mt19937& random, int low, int high) {
  std::byte* bytes = nullptr;
  Constant tensor = Constant::allocate(type.byte_size(), &bytes);
  std::uniform_real_distribution<double> real(-1, 1);
  std::uniform_int_distribution<int> whole(low, high);
  const int64_t count = element_count(type.shape);
  for (int64_t i = 0; i < count; ++i)
    store_element(type.dtype, bytes, i, is_float(type.dtype) ? real(random) : whole(random));
  return tensor;
}

double scale_of(const HostTensor& tensor) {
  const int64_t count = is_float(tensor.type.dtype) ? element_count(tensor.type.shape) : 0;
  double largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (const double size = std::abs(tensor.at(i)); std::isfinite(size))
      largest = std::max(largest, size);
  }
  return largest;
}

double tolerance_of(DType dtype) {
  if (dtype == DType::f16) return 4e-3;
  return dtype == DType::bf16 ? 3e-2 : 0;
}

void compare(const HostTensor& got, const HostTensor& expected, double allowed) {
  const auto& [dtype, shape] = expected.type;
  if (got.type != expected.type) {
    throw Error(GRAFT_WRONG_ANSWER, concat("an output is ", got.type.dtype, got.type.shape,
                                           ", and should be ", dtype, shape));
  }
  const int width = byte_width(dtype);
  const int64_t count = element_count(shape);
  for (int64_t i = 0; i < count; ++i) {
    if (std::memcmp(&got.elements.bytes()[i * width], &expected.elements.bytes()[i * width],
                    width) == 0)
      continue;
    const double is = got.at(i);
    const double should_be = expected.at(i);
    // Large integers that differ may be the same double.
    if ((is_float(dtype) || allowed > 0) &&
        (std::abs(is - should_be) <= allowed || (std::isnan(is) && std::isnan(should_be))))
      continue;
    throw Error(GRAFT_WRONG_ANSWER,
                concat("element ", i, " of an output of type ", dtype, shape, " is ", is,
                       ", and should be ", should_be,
                       allowed > 0 ? concat(" within ", static_cast<float>(allowed)) : ""));
  }
}

}  // namespace graft::host
