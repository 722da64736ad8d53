// Tensors as the command reads and writes them: their limits, and converting them.
#pragma once

#include <cstddef>
#include <string>

#include "samples/tensor.hpp"

namespace graft::cli {

using samples::Tensor;

// Limits on what a file may hold, checked before any memory is reserved for it.
inline constexpr size_t kMaxFileRank = 32;
inline constexpr int64_t kMaxFileBytes = int64_t{1} << 34;

// What a file says of its array before the elements.
struct ArrayType {
  DType dtype;
  Dims shape;
};

// Throws `invalid_input` for a negative extent or a shape beyond the limits.
int64_t checked_byte_count(DType dtype, const Dims& shape);

// Throws likewise, before it reserves any memory.
Tensor checked_zeros(DType dtype, const Dims& shape);

// One element, exactly if it is an integer, and a `bool` as a word.
std::string format_element(const Tensor& array, int64_t index);

// Makes every nonzero byte of a `bool` array 1, which compiled code relies on.
void normalize_booleans(Tensor& array);

// Converts among the floating-point types, or among the integers and `bool`. Throws `invalid_input`
// between the two kinds, and if an integer would change or a finite number become infinite.
Tensor convert(const Tensor& array, DType dtype);
// Throws if `convert` would, whatever the elements.
void check_same_kind(DType from, DType to);

}  // namespace graft::cli
