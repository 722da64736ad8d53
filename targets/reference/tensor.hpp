// Tensors, and ways to walk over them.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <utility>

#include "graft/cxx/dtype.hpp"

namespace graft::reference {

// A handle on dense elements; copies share them. Every access is checked against the bounds.
class Tensor {
 public:
  Tensor() = default;
  Tensor(DType dtype, Dims dims, std::byte* borrowed)
      : dtype_(dtype), dims_(std::move(dims)), size_(element_count(dims_)), data_(borrowed) {}
  Tensor(DType dtype, Dims dims) : Tensor(dtype, std::move(dims), nullptr) {
    storage_.reset(new std::byte[byte_size()]);
    data_ = storage_.get();
  }

  DType dtype() const { return dtype_; }
  const Dims& dims() const { return dims_; }
  int64_t dim(int64_t axis) const { return dims_.at(axis < 0 ? axis + rank() : axis); }
  int64_t rank() const { return std::ssize(dims_); }
  int64_t size() const { return size_; }
  int64_t byte_size() const { return size_ * byte_width(dtype_); }

  // The product of the extents of the axes in [first, last).
  int64_t size(int64_t first, int64_t last) const {
    int64_t product = 1;
    for (int64_t axis = first; axis < last; ++axis) product *= dims_.at(axis);
    return product;
  }

  template <class Number = double>
  Number get(int64_t index) const {
    check(index, 1);
    return load_element<Number>(dtype_, data_, index);
  }

  // Rounds to a float type, and wraps to an integer type.
  template <class Number>
  void set(int64_t index, Number value) const {
    check(index, 1);
    store_element(dtype_, data_, index, value);
  }

  // Copies the bits of `count` elements, so that even the payload of a NaN survives.
  void copy(int64_t index, const Tensor& source, int64_t source_index, int64_t count = 1) const {
    check(index, count);
    source.check(source_index, count);
    const int width = byte_width(dtype_);
    if (byte_width(source.dtype_) != width) throw invalid_input("element widths differ");
    std::byte* to = data_ + (index * width);
    const std::byte* from = source.data_ + (source_index * width);
    if (count * width == sizeof(float)) {  // Folding a transpose is mostly this, and needs no call.
      std::memcpy(to, from, sizeof(float));
    } else if (count > 0) {
      std::memcpy(to, from, count * width);
    }
  }

  Tensor reshaped(Dims dims) const {
    Tensor view = *this;
    view.dims_ = std::move(dims);
    return view;
  }

 private:
  void check(int64_t index, int64_t count) const {
    if (index < 0 || count < 0 || index > size_ - count) [[unlikely]]
      throw_out_of_bounds();
  }
  [[noreturn, gnu::noinline]] static void throw_out_of_bounds() {
    throw internal_error("an access lies outside its tensor");
  }

  DType dtype_ = DType::f32;
  Dims dims_;
  int64_t size_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<std::byte[]> storage_;
};

inline Dims dense_strides(const Dims& dims) {
  Dims strides(dims.size(), 1);
  for (size_t axis = dims.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * dims[axis - 1];
  return strides;
}

// Counts through a shape in row-major order, and yields `start + sum(index * strides)`.
class Cursor {
 public:
  Cursor(const Dims& dims, const Dims& strides, int64_t start = 0) : offset_(start) {
    for (size_t axis = dims.size(); axis-- > 0;) axes_.push_back({dims[axis], strides.at(axis)});
  }

  // The elements of a tensor of shape `from`, as they are met in its broadcast to `to`.
  static Cursor broadcasting(const Dims& from, const Dims& to) {
    const Dims dense = dense_strides(from);
    Dims strides(to.size(), 0);
    for (size_t axis = 0; axis < from.size(); ++axis)
      strides.at(to.size() - from.size() + axis) = from[axis] == 1 ? 0 : dense[axis];
    return {to, strides};
  }

  int64_t next() {
    const int64_t current = offset_;
    for (Axis& axis : axes_) {
      if (++axis.index < axis.extent) {
        offset_ += axis.stride;
        break;
      }
      offset_ -= (axis.extent - 1) * axis.stride;
      axis.index = 0;
    }
    return current;
  }

 private:
  struct Axis {
    int64_t extent;
    int64_t stride;
    int64_t index = 0;
  };

  std::vector<Axis> axes_;  // Innermost first.
  int64_t offset_;
};

// Reads a tensor as if it were broadcast to `dims`.
class Broadcast {
 public:
  Broadcast(const Tensor& tensor, const Dims& dims)
      : tensor_(tensor), cursor_(Cursor::broadcasting(tensor.dims(), dims)) {}

  template <class Number = double>
  Number next() {
    return tensor_.get<Number>(cursor_.next());
  }

 private:
  const Tensor& tensor_;
  Cursor cursor_;
};

// A tensor seen as `count` lines of `length` elements, which run along one axis.
struct Lines {
  Lines(const Tensor& tensor, int64_t axis)
      : length(tensor.dim(axis)),
        stride(tensor.size(axis + 1, tensor.rank())),
        count(tensor.size(0, axis) * stride) {}

  int64_t index(int64_t line, int64_t position) const {
    return (((line / stride * length) + position) * stride) + (line % stride);
  }

  int64_t length;
  int64_t stride;
  int64_t count;
};

}  // namespace graft::reference
