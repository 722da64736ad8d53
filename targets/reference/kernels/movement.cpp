// Ops that move elements, or make and use indices.
#include "call.hpp"
#include "kernels/arithmetic.hpp"

namespace graft::reference {
namespace {

// Fills the output with the input's elements at the cursor's offsets.
void read_through(Call& call, Cursor cursor) {
  const Tensor& x = call.input(0);
  const Tensor& y = call.output();
  for (const int64_t i : call.range(y.size())) y.copy(i, x, cursor.next());
}

// Copies `x` into the box of the output that starts at `corner`.
void write_box(Call& call, const Tensor& x, const Dims& corner) {
  const Tensor& y = call.output();
  const Dims strides = dense_strides(y.dims());
  int64_t start = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) start += corner.at(axis) * strides[axis];
  Cursor cursor(x.dims(), strides, start);
  for (const int64_t i : call.range(x.size())) y.copy(cursor.next(), x, i);
}

int64_t wrap(int64_t index, int64_t extent) {
  if (index < -extent || index >= extent)
    throw invalid_input("index ", index, " is out of range for an extent of ", extent);
  return index < 0 ? index + extent : index;
}

void copy_bits(Call& call) { call.output().copy(0, call.input(0), 0, call.output().size()); }

void transpose(Call& call) {
  const Dims dense = dense_strides(call.input(0).dims());
  Dims strides;
  for (const int64_t axis : call.get_ints("perm")) strides.push_back(dense.at(axis));
  read_through(call, Cursor(call.output().dims(), strides));
}

void broadcast(Call& call) {
  read_through(call, Cursor::broadcasting(call.input(0).dims(), call.output().dims()));
}

void slice(Call& call) {
  const Dims& dims = call.output().dims();
  Dims strides = dense_strides(call.input(0).dims());
  int64_t start = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    start += call.get_ints("starts").at(axis) * strides[axis];
    // A step that is never taken can be large enough to overflow.
    if (dims.at(axis) > 1) strides[axis] *= call.get_ints("steps").at(axis);
  }
  read_through(call, Cursor(dims, strides, start));
}

void pad(Call& call) {
  const Tensor& y = call.output();
  for (const int64_t i : call.range(y.size())) y.copy(i, call.input(1), 0);
  write_box(call, call.input(0), call.get_ints("before"));
}

void concatenate(Call& call) {
  const int64_t axis = call.get_int("axis");
  Dims corner(call.output().rank(), 0);
  for (size_t i = 0; i < call.input_count(); ++i) {
    write_box(call, call.input(i), corner);
    corner.at(axis) += call.input(i).dim(axis);
  }
}

void gather(Call& call) {
  const Tensor& x = call.input(0);
  const Tensor& indices = call.input(1);
  const int64_t axis = call.get_int("axis");
  const int64_t row_size = x.size(axis + 1, x.rank());
  for (const int64_t block : call.range(x.size(0, axis))) {
    for (const int64_t i : call.range(indices.size())) {
      const int64_t row = wrap(indices.get<int64_t>(i), x.dim(axis));
      call.output().copy(((block * indices.size()) + i) * row_size, x,
                         ((block * x.dim(axis)) + row) * row_size, row_size);
    }
  }
}

void scatter(Call& call) {
  const Tensor& indices = call.input(1);
  const Tensor& updates = call.input(2);
  const Tensor& y = call.output();
  const std::string& combine = call.get_string("combine");
  const int64_t row_size = y.size(1, y.rank());
  copy_bits(call);
  for (const int64_t i : call.range(indices.size())) {
    const int64_t to = wrap(indices.get<int64_t>(i), y.dim(0)) * row_size;
    const int64_t from = i * row_size;
    if (combine == "replace") {
      y.copy(to, updates, from, row_size);
      continue;
    }
    with_wide_type(y.dtype(), [&]<class Number>(Number) {
      const auto fold = Fold<Number>::named(combine, y.dtype());
      for (const int64_t k : call.range(row_size))
        y.set(to + k, fold.combine(y.get<Number>(to + k), updates.get<Number>(from + k)));
    });
  }
}

void wrap_index(Call& call) {
  const int64_t extent = call.get_int("extent");
  for (const int64_t i : call.range(call.output().size()))
    call.output().set(i, wrap(call.input(0).get<int64_t>(i), extent));
}

void iota(Call& call) {
  for (const int64_t i : call.range(call.output().size())) call.output().set(i, i);
}

void extent(Call& call) { call.output().set(0, call.get_int("value")); }

}  // namespace

KernelTable movement_kernels() {
  return {
      {"bitcast", copy_bits},     {"reshape", copy_bits}, {"transpose", transpose},
      {"broadcast", broadcast},   {"slice", slice},       {"pad", pad},
      {"concat", concatenate},    {"gather", gather},     {"scatter", scatter},
      {"wrap_index", wrap_index}, {"iota", iota},         {"extent", extent},
  };
}

}  // namespace graft::reference
