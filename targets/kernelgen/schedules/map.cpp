#include "kernelgen/schedules/map.hpp"

#include <algorithm>
#include <cstring>
#include <ranges>

namespace graft::kernelgen {
namespace {

// Vectors in one item of work, so that a long line spreads over the threads.
constexpr int64_t kVectorsPerItem = 128;

// The same work in the output's memory order, with axes joined where every tensor allows it.
Epilogue flattened(const Epilogue& work) {
  const Axes layout = work.output().layout();
  const Epilogue ordered =
      work.viewed([&](const Tensor& tensor) { return tensor.transposed(layout); });
  const std::vector<Tensor> tensors = ordered.tensors();
  Sizes dims;
  int64_t outer = -1;
  for (int64_t axis = 0; axis < work.output().rank(); ++axis) {
    const Size extent = tensors[0].dims[axis];
    if (extent == 1) continue;
    const auto continues = [&](const Tensor& tensor) {
      return tensor.strides[outer] == extent * tensor.strides[axis];
    };
    if (outer >= 0 && std::ranges::all_of(tensors, continues)) {
      dims.back() *= extent;
    } else {
      dims.push_back(extent);
    }
    outer = axis;
  }
  if (dims.empty()) dims.push_back(1);
  Axes order = axis_range(0, std::ssize(dims));
  // Scattering whole vectors beats a loop around two or three lanes.
  if (dims.size() > 1 && dims.back().highest() < 4 &&
      dims.end()[-2].typical() > dims.back().highest())
    std::swap(order.back(), order.end()[-2]);
  return ordered.viewed(
      [&](const Tensor& tensor) { return tensor.reshaped(dims).value().transposed(order); });
}

// Line by line, in the order of `to`'s memory. `from` has elements.
void emit_pad_as_one(Program& program, const Tensor& from, const Tensor& fill, const Sizes& before,
                     const Tensor& to) {
  Axes outer = to.layout();
  const int64_t last = outer.back();
  outer.pop_back();
  const Size extent = to.dims[last];
  // Vectors go along an axis only if they lie wholly inside or outside.
  const bool is_padded = extent != from.dims[last];
  const int64_t widest = is_padded ? 1 : program.machine().lanes(DType::f32);
  const Size vectors = ceil_div(extent, widest);
  const Size pieces = program.machine().is_gpu() ? vectors : 1;
  const Size per_piece = program.machine().is_gpu() ? 1 : vectors;

  KernelWriter k(program);
  k.parallel(length(to.walk(outer)) * pieces, per_piece + 8, [&](const Expr& item) {
    const Expr line = item / pieces;
    Expr rest = line;
    Expr inside = 1;
    Pointer source = k.pointer(from);
    for (const int64_t axis : outer | std::views::reverse) {
      const Expr cell = rest % to.dims[axis] - before[axis];
      rest = rest / to.dims[axis];
      if (to.dims[axis] != from.dims[axis]) inside = inside & is_inside(cell, from.dims[axis]);
      source = source + cell * from.strides[axis];
    }
    const Expr filler = k.pointer(fill).load();
    k.loop(per_piece, [&](const Expr& step) {
      k.vector_at(item % pieces + step, extent, widest, [&](const Expr& at, int64_t lanes) {
        const Expr cell = at - before[last];
        const Variable value = k.variable(splat(filler, lanes));
        k.when(is_padded ? inside & is_inside(cell, from.dims[last]) : inside, [&] {
          value.set((source + cell * from.strides[last]).load(lanes, from.strides[last]));
        });
        Place{{{outer, line}, {{last}, at}}}.in(k, to).store(value.get(), to.strides[last]);
      });
    });
  });
  k.launch(concat("copy padded ", shape_name(to.dims)));
}

struct FixedStep {
  int64_t extent;
  int64_t stride;
};

template <class Bits>
void copy_line(const void* from, FixedStep read, void* to, int64_t write_stride) {
  for (int64_t i = 0; i < read.extent; ++i) {
    std::memcpy(static_cast<Bits*>(to) + i * write_stride,
                static_cast<const Bits*>(from) + i * read.stride, sizeof(Bits));
  }
}

// `from` and `to` are the first elements of the transfer's two views, from `axis` on.
void copy_now(const Transfer& transfer, int64_t axis, const std::byte* from, std::byte* to) {
  const DType source = transfer.from.dtype;
  const DType target = transfer.to.dtype;
  const FixedStep read{transfer.from.dims[axis].number(), transfer.from.strides[axis].number()};
  const int64_t write = transfer.to.strides[axis].number();
  if (axis + 1 < transfer.from.rank()) {
    for (int64_t i = 0; i < read.extent; ++i) {
      copy_now(transfer, axis + 1, from + i * read.stride * byte_width(source),
               to + i * write * byte_width(target));
    }
  } else if (source != target) {
    for (int64_t i = 0; i < read.extent; ++i)
      store_element(target, to, i * write, load_element<double>(source, from, i * read.stride));
  } else {
    switch (byte_width(source)) {
      case 1: return copy_line<uint8_t>(from, read, to, write);
      case 2: return copy_line<uint16_t>(from, read, to, write);
      case 4: return copy_line<uint32_t>(from, read, to, write);
      default: return copy_line<uint64_t>(from, read, to, write);
    }
  }
}

}  // namespace

void emit_map(Program& program, const Epilogue& work, const std::string& name) {
  if (work.output().count() == 0) return;
  const Epilogue flat = flattened(work);
  const int64_t last = flat.output().rank() - 1;
  const Size extent = flat.output().dims[last];
  const int64_t widest = program.machine().lanes(DType::f32);
  const Size vectors = ceil_div(extent, widest);
  const int64_t most = program.machine().is_gpu() ? 1 : kVectorsPerItem;
  const Size pieces = ceil_div(vectors, most);
  const Size per_piece = extent.is_fixed() ? ceil_div(vectors, pieces) : most;
  const Axes outer = axis_range(0, last);

  KernelWriter k(program);
  k.parallel(length(flat.output().walk(outer)) * pieces,
             smaller(per_piece, vectors) * (flat.cost() + 1), [&](const Expr& item) {
               const Expr line = item / pieces;
               const Expr first = extent.is_fixed()
                                      ? overlapped_start(item % pieces, per_piece.number(), vectors)
                                      : item % pieces * most;
               const bool is_whole = extent.is_fixed() || most == 1;
               k.loop(first, is_whole ? first + per_piece : at_most(first + most, vectors),
                      [&](const Expr& vector) {
                        k.vector_at(vector, extent, widest, [&](const Expr& at, int64_t lanes) {
                          flat.store(k, {{{outer, line}, {{last}, at}}, last, lanes});
                        });
                      });
             });
  k.launch(concat(name, " ", shape_name(work.output().dims)));
}

void emit_copy(Program& program, const Tensor& from, const Tensor& to) {
  Epilogue copy;
  copy.add_operand(from);
  copy.set_output(to);
  emit_map(program, copy, "copy");
}

void emit_pad(Program& program, const Tensor& from, const Tensor& fill, const Sizes& before,
              const Tensor& to) {
  if (program.machine().has_dear_launches && from.count() != 0 && to.rank() > 0)
    return emit_pad_as_one(program, from, fill, before, to);
  Tensor inside = to;
  for (int64_t axis = 0; axis < to.rank(); ++axis) {
    const Size end = before[axis] + from.dims[axis];
    emit_copy(program, fill, inside.sliced(axis, 0, before[axis]));
    emit_copy(program, fill, inside.sliced(axis, end, to.dims[axis] - end));
    inside = inside.sliced(axis, before[axis], from.dims[axis]);
  }
  emit_copy(program, from, inside);
}

Tensor zero_padded(Program& program, const Tensor& x, const Sizes& before, const Sizes& after,
                   const Axes& layout) {
  Sizes dims = x.dims;
  for (int64_t axis = 0; axis < x.rank(); ++axis) dims[axis] += before[axis] + after[axis];
  if (dims == x.dims) return x;
  const Tensor padded = program.add_temporary(x.dtype, dims, layout);
  emit_pad(program, x, program.add_weights(x.dtype, {}, [](std::byte*) {}), before, padded);
  return padded;
}

Tensor rearranged(Program& program, const Tensor& source, DType dtype, const Sizes& dims,
                  const std::function<std::vector<Transfer>(const Tensor&)>& transfers) {
  const std::byte* elements = program.constant_data(source);
  if (!elements) {
    const Tensor result = program.add_temporary(dtype, dims);
    for (const Transfer& transfer : transfers(result))
      emit_copy(program, transfer.from, transfer.to);
    return result;
  }
  const auto fill = [=, all = transfers(Tensor::dense(
                            0, dtype, dims, axis_range(0, std::ssize(dims))))](std::byte* result) {
    for (const auto& [from, to] : all) {
      if (from.count() == 0) continue;
      const Axes order = to.layout();
      copy_now({from.transposed(order).unsqueezed(0), to.transposed(order).unsqueezed(0)}, 0,
               elements + (from.offset - source.offset).number() * byte_width(from.dtype),
               result + to.offset.number() * byte_width(dtype));
    }
  };
  return program.add_weights(dtype, dims, fill);
}

Tensor with_layout(Program& program, const Tensor& x, const Axes& layout, DType dtype) {
  Tensor distinct = x;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.strides[axis] == 0 && x.dims[axis].highest() > 1 && axis != layout.back())
      distinct.dims[axis] = 1;
  }
  const Tensor copy =
      rearranged(program, distinct, dtype, pick(distinct.dims, layout), [&](const Tensor& result) {
        return std::vector<Transfer>{{distinct.transposed(layout), result}};
      });
  return Tensor::dense(copy.buffer, dtype, distinct.dims, layout).broadcast(x.dims);
}

Tensor contiguous_along(Program& program, const Tensor& x, int64_t axis) {
  if (x.is_contiguous_along(axis)) return x;
  return with_layout(program, x, with_innermost(axis_range(0, x.rank()), axis), x.dtype);
}

}  // namespace graft::kernelgen
