// Conversions between plain numbers and the types of 8 bits or fewer that are coded.
#pragma once

#include "expression/tensor.hpp"
#include "file/element_types.hpp"

namespace graft::onnx {

// The numbers that the codes stand for: f32, or for an integer type the codes themselves.
Tensor decode(Tensor codes, const ElementType& type);

// Ties go to even. What is too large becomes the largest number if it `saturates`, or if the type
// has nothing else to give.
Tensor encode_float(Tensor x, const ElementType& type, bool saturates);
// `rounding` is up, down or nearest.
Tensor encode_power_of_two(Tensor x, std::string_view rounding, bool saturates);

// Both take a small integer type's own `dtype`.
Tensor wrap_to_bits(Tensor x, int bits);
Tensor saturate_to_bits(Tensor x, int bits);

}  // namespace graft::onnx
