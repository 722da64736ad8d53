// A reduction whose terms are computed as it goes: interpolation, and windows over planes.
#include <algorithm>

#include "kernelgen/schedules/common/reduction.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {

void emit(const Fold& work, Program& program) {
  constexpr int64_t kMostUnrolledCost = 64;
  const Tensor& shape = work.terms.output();
  Axes kept = shape.layout_of(work.axes, false);
  const int64_t lane_axis = kept.back();
  kept.pop_back();
  Axes looped = shape.layout_of(work.axes, true);
  const Size count = length(shape.walk(looped));
  const int64_t term_cost = work.terms.cost() + (work.terms.has_lookups() ? 16 : 1);
  Axes unrolled;
  while (!looped.empty() && shape.dims[looped.back()].is_fixed() &&
         (length(shape.walk(unrolled)) * shape.dims[looped.back()]).number() * term_cost <=
             kMostUnrolledCost) {
    unrolled.insert(unrolled.begin(), looped.back());
    looped.pop_back();
  }
  const Reduction reduction = Reduction::of(work.kind, shape.dtype, count, program.machine());
  const int64_t widest = program.machine().lanes(DType::f32);
  const Size extent = shape.dims[lane_axis];

  KernelWriter k(program);
  const auto compute = [&](const Place& place) {
    const Variable total = k.variable({reduction.dtype, place.lanes}, reduction.identity);
    k.loop(length(shape.walk(looped)), [&](const Expr& round) {
      std::vector<Expr> terms;
      for (const int64_t i : axis_range(0, length(shape.walk(unrolled)).number())) {
        Place at = place;
        at.parts.insert(at.parts.end(), {{looped, round}, {unrolled, i}});
        terms.push_back(cast(work.terms.evaluate(k, at, {}), reduction.dtype));
      }
      // As a tree, whose steps overlap.
      for (size_t i = 0; i + 1 < terms.size(); i += 2)
        terms.push_back(reduction.combine(terms[i], terms[i + 1]));
      if (!terms.empty()) total.set(reduction.combine(total.get(), terms.back()));
    });
    Expr result = work.kind == "mean" ? total.get() / cast(count, reduction.dtype) : total.get();
    if (work.bias) result = result + cast(place.load(k, *work.bias), reduction.dtype);
    work.epilogue.store(k, place, result);
  };
  k.parallel_vectors(length(shape.walk(kept)), ceil_div(extent, widest),
                     count * term_cost + work.epilogue.cost() + 1,
                     [&](const Expr& line, const Expr& vector) {
                       k.vector_at(vector, extent, widest, [&](const Expr& at, int64_t lanes) {
                         compute({{{kept, line}, {{lane_axis}, at}}, lane_axis, lanes});
                       });
                     });
  k.launch(concat("fold ", work.kind, " ", shape_name(shape.dims)));
}

}  // namespace graft::kernelgen
