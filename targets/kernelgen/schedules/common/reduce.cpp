// Reductions, softmax and norms.
#include "kernelgen/schedules/common/reduction.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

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

Expr divided(const Expr& total, const Size& count) { return total / cast(count, total.dtype()); }

Expr unchanged(const Expr& x) { return x; }

}  // namespace

void emit(const Reduce& work, Program& program) {
  const Tensor& x = work.x;
  const Epilogue& epilogue = work.epilogue;
  Axes kept = x.layout_of(work.axes, false);
  const Walk reduced = x.walk(x.layout_of(work.axes, true));
  const Size terms = length(reduced);
  const Reduction reduction = Reduction::of(work.kind, x.dtype, terms, program.machine());
  const int64_t widest = program.machine().lanes(DType::f32);
  const auto finish = [&](const Expr& total) {
    return work.kind == "mean" ? divided(total, work.mean_of) : total;
  };

  KernelWriter k(program);
  k.set_workers(work.workers);
  if (!work.lane_axis) {
    k.parallel(epilogue.output().count(), ceil_div(terms, widest) + 16, [&](const Expr& item) {
      const Place place{{{kept, item}}};
      const Expr total = reduce_walk(k, reduction, place.in(k, x), reduced, unchanged);
      k.shared_loop(1, [&](const Expr&) { epilogue.store(k, place, finish(total)); });
    });
  } else {
    const int64_t lane_axis = *work.lane_axis;
    kept.pop_back();
    const Size vectors = ceil_div(x.dims[lane_axis], widest);
    const Size items = length(x.walk(kept)) * vectors;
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
  k.launch(concat("reduce ", work.kind, " ", shape_name(x.dims)));
}

void emit(const Softmax& work, Program& program) {
  const Tensor& x = work.x;
  const Epilogue& epilogue = work.epilogue;
  const int64_t axis = work.axis;
  const bool is_logarithmic = work.is_logarithmic;
  const Axes others = x.layout_of({axis}, false);
  const Size extent = x.dims[axis];
  const Size lines = length(x.walk(others));
  const DType dtype = computed_as(x.dtype);
  const int64_t widest = program.machine().lanes(dtype);
  const VectorMath math{program.may_approximate()};
  const Reduction sum = Reduction::of("sum", dtype, extent / widest, program.machine());

  KernelWriter k(program);
  k.set_workers(work.workers);
  // A GPU computes a power again faster than it fetches one.
  const bool keeps_powers = !is_logarithmic && program.machine().family().has_own_caches;
  const Pointer powers = keeps_powers ? k.scratch(dtype, extent) : Pointer();
  k.parallel(lines, ceil_div(extent, widest) * (20 + epilogue.cost()) + 32, [&](const Expr& item) {
    const Pointer line = Place{{{others, item}}}.in(k, x);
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

void emit(const Norm& norm, Program& program) {
  const Tensor& x = norm.x;
  const Epilogue& epilogue = norm.epilogue;
  const int64_t last = x.rank() - 1;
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
  k.set_workers(norm.workers);
  k.parallel(rows, ceil_div(count, widest) * (6 + epilogue.cost()) + 32, [&](const Expr& item) {
    const Pointer first = Place{{{outer, item}}}.in(k, x);
    const auto mean_of = [&](const std::function<Expr(const Expr&)>& term) {
      return cast(divided(reduce_walk(k, sum, first, row, term), count), dtype);
    };
    const Expr mean = norm.bias ? mean_of(unchanged) : Expr(0);
    // From the differences: the mean of squares less the squared mean would cancel.
    const Expr variance =
        mean_of([&](const Expr& value) { return (value - mean) * (value - mean); });
    const Expr deviation = call("sqrt", variance + norm.epsilon);
    const Expr factor = 1 / deviation;
    k.loop(length(x.walk(lines)), [&](const Expr& line) {
      k.vector_loop(x.dims[last], widest, [&](const Expr& i, int64_t lanes) {
        const Place place{{{outer, item}, {lines, line}, {{last}, i}}, last, lanes};
        const auto load = [&](const Tensor& tensor) {
          return promote(place.load(k, tensor.broadcast(x.dims)));
        };
        const Expr normal =
            norm.is_literal ? (load(x) - mean) / deviation : (load(x) - mean) * factor;
        const Expr scale = load(norm.scale);
        const auto shifted = [&](const Expr& bias) {
          return norm.is_literal ? normal * scale + bias : multiply_add(normal, scale, bias);
        };
        epilogue.store(k, place, norm.bias ? shifted(load(*norm.bias)) : normal * scale);
      });
    });
  });
  k.launch(concat(norm.bias ? "layer_norm " : "rms_norm ", shape_name(x.dims)));
}

}  // namespace graft::kernelgen
