// Tensors in the host's memory: making them up, and comparing them.
#pragma once

#include <random>

#include "graft/embed/model.h"
#include "graph/type.hpp"

namespace graft::host {

struct HostTensor {
  Type type;  // Static.
  Constant elements;

  double at(int64_t index) const {
    return load_element<double>(type.dtype, elements.bytes().data(), index);
  }
};
using HostTensors = std::vector<HostTensor>;

// Borrows from both.
graft_tensor view_of(const Type& type, const Constant& elements);

// Puts a run's outputs there. New ones start as garbage, so that an unwritten element shows.
graft_allocator allocator_of(HostTensors& outputs);

// Floats lie between -1 and 1, and the others from `low` to `high`.
Constant made_up(const Type& type, std::mt19937& random, int low, int high);

// The largest finite magnitude of floats, and 0 for other types.
double scale_of(const HostTensor& tensor);

// Beyond f32's, what a few roundings of the type itself may add, relative to the scale.
double tolerance_of(DType dtype);

// Throws `wrong_answer` if the types differ, or an element does by more than `allowed`.
void compare(const HostTensor& got, const HostTensor& expected, double allowed);

}  // namespace graft::host
