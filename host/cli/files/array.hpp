// A tensor that owns its elements, as the command reads and writes them.
#pragma once

#include <boost/align/aligned_allocator.hpp>
#include <cstddef>
#include <string>
#include <vector>

#include "graft/cxx/dtype.hpp"

namespace graft::cli {

// Limits on what a file may hold, checked before any memory is reserved for it.
inline constexpr size_t kMaxFileRank = 32;
inline constexpr int64_t kMaxFileBytes = int64_t{1} << 34;

// Dense, row-major and in the machine's byte order.
struct Array {
  DType dtype = DType::f32;
  Dims shape;
  std::vector<char, boost::alignment::aligned_allocator<char, GRAFT_ALIGNMENT>> bytes;

  static Array zeros(DType dtype, Dims shape);

  int64_t size() const { return static_cast<int64_t>(bytes.size()) / byte_width(dtype); }

  template <class Number>
  Number get(int64_t index) const {
    return load_element<Number>(dtype, bytes.data(), index);
  }

  template <class Number>
  void set(int64_t index, Number value) {
    store_element(dtype, bytes.data(), index, value);
  }

  // One element, exactly if it is an integer.
  std::string format(int64_t index) const;

  // Makes every nonzero byte of a `bool` array 1, which compiled code relies on.
  void normalize_booleans();
};

// What a file says of its array before the elements.
struct ArrayType {
  DType dtype;
  Dims shape;
};

// Throws `invalid_input` for a negative extent or a shape beyond the limits.
int64_t checked_byte_count(DType dtype, const Dims& shape);

// Such as "f32[1, 3]".
std::string type_name(const Array& array);

// Converts among the floating-point types, or among the integers and `bool`. Throws `invalid_input`
// between the two kinds, and if an integer would change or a finite number become infinite.
Array convert(const Array& array, DType dtype);
// Throws if `convert` would, whatever the elements.
void check_same_kind(DType from, DType to);

}  // namespace graft::cli
