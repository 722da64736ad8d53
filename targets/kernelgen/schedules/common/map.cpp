// Kernels that only map elements to elements: fused elementwise work, copies and padding.
#include <algorithm>
#include <ranges>

#include "kernelgen/program/kernel_writer.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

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

}  // namespace

void emit(const Map& map, Program& program) {
  const Epilogue flat = flattened(map.work);
  const int64_t last = flat.output().rank() - 1;
  const Axes outer = axis_range(0, last);
  const Size extent = flat.output().dims[last];
  const int64_t widest = program.machine().lanes(DType::f32);
  const Size vectors = ceil_div(extent, widest);
  // A long line is cut into equal pieces, so that it spreads over the threads.
  const int64_t most = program.machine().family().most_map_vectors;
  const Size even = ceil_div(vectors, ceil_div(vectors, most));
  const Tiling pieces = even.is_fixed() ? Tiling(vectors, even.number())
                                        : Tiling(vectors, most, Tiling::Edge::overhang);

  KernelWriter k(program);
  k.parallel(length(flat.output().walk(outer)) * pieces.tiles(),
             smaller(pieces.tile(), vectors) * (flat.cost() + 1), [&](const Expr& item) {
               const Expr line = item / pieces.tiles();
               const Span piece = pieces[item % pieces.tiles()];
               k.loop(piece.first, piece.first + piece.held(), [&](const Expr& vector) {
                 k.vector_at(vector, extent, widest, [&](const Expr& at, int64_t lanes) {
                   flat.store(k, {{{outer, line}, {{last}, at}}, last, lanes});
                 });
               });
             });
  k.launch(concat(map.name, " ", shape_name(map.work.output().dims)));
}

// Line by line, in the order of `to`'s memory.
void emit(const Pad& pad, Program& program) {
  const Tensor& from = pad.from;
  const Tensor& to = pad.to;
  const Sizes& before = pad.before;
  Axes outer = to.layout();
  const int64_t last = outer.back();
  outer.pop_back();
  const Size extent = to.dims[last];
  // Vectors go along an axis only if they lie wholly inside or outside.
  const bool is_padded = extent != from.dims[last];
  const int64_t widest = is_padded ? 1 : program.machine().lanes(DType::f32);
  const Size vectors = ceil_div(extent, widest);
  const Size pieces = program.machine().family().has_thread_per_item ? vectors : 1;
  const Size per_piece = program.machine().family().has_thread_per_item ? 1 : vectors;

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
    const Expr filler = cast(k.pointer(pad.fill).load(), to.dtype);
    k.loop(per_piece, [&](const Expr& step) {
      k.vector_at(item % pieces + step, extent, widest, [&](const Expr& at, int64_t lanes) {
        const Expr cell = at - before[last];
        const Variable value = k.variable(splat(filler, lanes));
        k.when(is_padded ? inside & is_inside(cell, from.dims[last]) : inside, [&] {
          value.set(
              cast((source + cell * from.strides[last]).load(lanes, from.strides[last]), to.dtype));
        });
        Place{{{outer, line}, {{last}, at}}}.in(k, to).store(value.get(), to.strides[last]);
      });
    });
  });
  k.launch(concat("copy padded ", shape_name(to.dims)));
}

}  // namespace graft::kernelgen
