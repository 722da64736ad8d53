// Kernels that only map elements to elements: fused elementwise work, copies and padding.
#include <algorithm>
#include <ranges>

#include "kernelgen/program/kernel_writer.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {

void emit(const Map& map, Program& program) {
  const Epilogue flat = flattened({map.work})[0];
  const Sizes& dims = flat.output().dims;
  Axes outer = axis_range(0, std::ssize(dims));
  // Scattering whole vectors beats a loop around two or three lanes.
  if (dims.size() > 1 && dims.back().highest() < 4 &&
      dims.end()[-2].typical() > dims.back().highest())
    std::swap(outer.back(), outer.end()[-2]);
  const int64_t last = outer.back();
  outer.pop_back();
  const int64_t widest = program.machine().lanes(DType::f32);

  KernelWriter k(program);
  k.parallel_vectors(product(pick(dims, outer)), ceil_div(dims[last], widest), flat.cost() + 1,
                     [&](const Expr& line, const Expr& vector) {
                       k.vector_at(vector, dims[last], widest, [&](const Expr& at, int64_t lanes) {
                         flat.store(k, {{{outer, line}, {{last}, at}}, last, lanes});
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
