#include "kernelgen/schedules/reduce.hpp"

#include <algorithm>

#include "kernelgen/schedules/gpu/knobs.hpp"
#include "kernelgen/schedules/map.hpp"
#include "kernelgen/schedules/reduction.hpp"

namespace graft::kernelgen {
namespace {

bool contains(const Axes& axes, int64_t axis) {
  return std::ranges::find(axes, axis) != axes.end();
}

// The axes of `x` in memory order, those in `axes` or those not.
Axes in_memory_order(const Tensor& x, const Axes& axes, bool inside) {
  Axes order = x.layout();
  std::erase_if(order, [&](int64_t axis) { return contains(axes, axis) != inside; });
  return order;
}

// Combines all that `walk` visits from `first`, after `term`, into a scalar.
Expr reduce_walk(KernelWriter& k, const Reduction& reduction, const Pointer& first, Walk walk,
                 const std::function<Expr(const Expr&)>& term) {
  walk = simplified(walk);
  const Step line = walk.empty() ? Step{1, 1} : walk.back();
  if (!walk.empty()) walk.pop_back();
  const auto along_line = [&](const Expr& number) {
    const Pointer start = first + offset_at(walk, number);
    return reduction.along(k, line.extent, [&](const Expr& i, int64_t lanes) {
      return term(promote((start + i * line.stride).load(lanes, line.stride)));
    });
  };
  if (!k.machine().has_f64) return reduction.across(k, length(walk), 1, along_line);
  const Variable total = k.variable({reduction.dtype, 1}, reduction.identity);
  k.loop(length(walk), [&](const Expr& number) {
    const Expr part = along_line(number);
    total.set(reduction.combine(total.get(), part));
  });
  return total.get();
}

// Has the workers of each task share one of `results` reductions along `walk`.
void share_lines(KernelWriter& k, const Size& results, const Walk& walk) {
  const Walk steps = simplified(walk);
  const Size line = steps.empty() ? 1 : steps.back().extent;
  k.set_workers(choose_line_workers(k.machine(), results.typical(), line.typical()));
}

Expr divided(const Expr& total, const Size& count) { return total / cast(count, total.dtype()); }

Expr unchanged(const Expr& x) { return x; }

}  // namespace

void emit_reduce(Program& program, const std::string& kind, const Tensor& x, const Axes& axes,
                 const Size& mean_of, const Epilogue& epilogue) {
  Axes kept = in_memory_order(x, axes, false);
  const Walk reduced = x.walk(in_memory_order(x, axes, true));
  const Size terms = length(reduced);
  const Reduction reduction = Reduction::of(kind, x.dtype, terms, program.machine());
  const int64_t widest = program.machine().lanes(DType::f32);
  const auto finish = [&](const Expr& total) {
    return kind == "mean" ? divided(total, mean_of) : total;
  };

  KernelWriter k(program);
  if (kept.empty() || kept.back() != x.layout().back()) {
    const Size results = epilogue.output().count();
    share_lines(k, results, reduced);
    k.parallel(results, ceil_div(terms, widest) + 16, [&](const Expr& item) {
      const Place place{{{kept, item}}};
      const Expr total = reduce_walk(k, reduction, place.in(k, x), reduced, unchanged);
      k.shared_loop(1, [&](const Expr&) { epilogue.store(k, place, finish(total)); });
    });
  } else {
    // Neighbours in memory go to different results, so each lane has a reduction of its own.
    const int64_t lane_axis = kept.back();
    kept.pop_back();
    const Size vectors = ceil_div(x.dims[lane_axis], widest);
    const Size items = length(x.walk(kept)) * vectors;
    if (vectors.is_fixed())
      k.set_workers(choose_column_workers(k.machine(), items.typical(), terms.typical()));
    k.parallel(items, terms + epilogue.cost(), [&](const Expr& item) {
      k.vector_at(item % vectors, x.dims[lane_axis], widest, [&](const Expr& at, int64_t lanes) {
        const Place place{{{kept, item / vectors}, {{lane_axis}, at}}, lane_axis, lanes};
        const Pointer first = place.in(k, x);
        const auto term = [&](const Expr& i) {
          return (first + offset_at(reduced, i)).load(lanes, place.lane_stride(x));
        };
        const Expr total = reduction.across_workers(k, terms, lanes, term);
        k.shared_loop(1, [&](const Expr&) { epilogue.store(k, place, finish(total)); });
      });
    });
  }
  k.launch(concat("reduce ", kind, " ", shape_name(x.dims)));
}

void emit_softmax(Program& program, const Tensor& x, int64_t axis, bool is_logarithmic,
                  const Epilogue& epilogue) {
  const Tensor input = contiguous_along(program, x, axis);
  const Axes others = in_memory_order(input, {axis}, false);
  const Size extent = x.dims[axis];
  const Size lines = length(x.walk(others));
  const DType dtype = computed_as(x.dtype);
  const int64_t widest = program.machine().lanes(dtype);
  const VectorMath math{program.may_approximate()};
  const Reduction sum = Reduction::of("sum", dtype, extent / widest, program.machine());

  KernelWriter k(program);
  share_lines(k, lines, input.walk({axis}));
  // A GPU computes a power again faster than it fetches one.
  const bool keeps_powers = !is_logarithmic && !program.machine().is_gpu();
  const Pointer powers = keeps_powers ? k.scratch(dtype, extent) : Pointer();
  k.parallel(lines, ceil_div(extent, widest) * (20 + epilogue.cost()) + 32, [&](const Expr& item) {
    const Pointer line = Place{{{others, item}}}.in(k, input);
    const auto load = [&](const Expr& i, int64_t lanes) { return promote((line + i).load(lanes)); };
    const Expr highest = Reduction::of("max", dtype).along(k, extent, load);
    const auto power_at = [&](const Expr& i, int64_t lanes) {
      return math.exp_of_nonpositive(load(i, lanes) - highest);
    };
    const auto is_top = [&](const Expr& i, int64_t lanes) {
      return cast(equal(load(i, lanes), highest), dtype);
    };
    const auto term = [&](const Expr& i, int64_t lanes) {
      const Expr power = power_at(i, lanes);
      if (keeps_powers) (powers + i).store(power);
      // The maximum's own 1 would swallow the terms that make up its small logarithm.
      return is_logarithmic ? power - is_top(i, lanes) : power;
    };
    const Expr total = cast(sum.along(k, extent, term), dtype);
    const Expr factor = is_logarithmic
                            ? call("log1p", total + (cast(sum.along(k, extent, is_top), dtype) - 1))
                            : 1 / total;
    const auto result_at = [&](const Expr& i, int64_t lanes) {
      if (is_logarithmic) return load(i, lanes) - highest - factor;
      return (keeps_powers ? (powers + i).load(lanes) : power_at(i, lanes)) * factor;
    };
    k.vector_loop(extent, widest, [&](const Expr& i, int64_t lanes) {
      epilogue.store(k, {{{others, item}, {{axis}, i}}, axis, lanes}, result_at(i, lanes));
    });
  });
  k.launch(concat(is_logarithmic ? "log_softmax " : "softmax ", shape_name(x.dims)));
}

void emit_norm(Program& program, const Norm& norm, const Epilogue& epilogue) {
  const int64_t last = norm.x.rank() - 1;
  const Tensor x = contiguous_along(program, norm.x, last);
  const Axes outer = axis_range(0, norm.axis);
  const Axes lines = axis_range(norm.axis, last);
  const Walk row = x.walk(axis_range(norm.axis, last + 1));
  const Size count = length(row);
  const Size rows = length(x.walk(outer));
  const DType dtype = computed_as(x.dtype);
  const int64_t widest = program.machine().lanes(dtype);
  const Reduction sum =
      Reduction::of("sum", dtype, count / smaller(widest, x.dims[last]), program.machine());

  KernelWriter k(program);
  share_lines(k, rows, row);
  k.parallel(rows, ceil_div(count, widest) * (6 + epilogue.cost()) + 32, [&](const Expr& item) {
    const Pointer first = Place{{{outer, item}}}.in(k, x);
    const auto mean_of = [&](const std::function<Expr(const Expr&)>& term) {
      return cast(divided(reduce_walk(k, sum, first, row, term), count), dtype);
    };
    const Expr mean = norm.bias ? mean_of(unchanged) : Expr(0);
    // From the differences: the mean of squares less the squared mean would cancel.
    const Expr variance =
        mean_of([&](const Expr& value) { return (value - mean) * (value - mean); });
    const Expr factor = 1 / call("sqrt", variance + norm.epsilon);
    k.loop(length(x.walk(lines)), [&](const Expr& line) {
      k.vector_loop(x.dims[last], widest, [&](const Expr& i, int64_t lanes) {
        const Place place{{{outer, item}, {lines, line}, {{last}, i}}, last, lanes};
        const auto load = [&](const Tensor& tensor) {
          return promote(place.load(k, tensor.broadcast(x.dims)));
        };
        const Expr normal = (load(x) - mean) * factor;
        const Expr scale = load(norm.scale);
        epilogue.store(k, place,
                       norm.bias ? multiply_add(normal, scale, load(*norm.bias)) : normal * scale);
      });
    });
  });
  k.launch(concat(norm.bias ? "layer_norm " : "rms_norm ", shape_name(x.dims)));
}

}  // namespace graft::kernelgen
