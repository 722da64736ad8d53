// Kernels whose steps depend on each other, and go element by element.
#include <bit>

#include "kernelgen/schedules/common/reduction.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

// The elements along one axis, for one position on all the others.
class Line {
 public:
  Line(KernelWriter& k, const Tensor& tensor, int64_t axis, const Expr& number)
      : stride_(tensor.strides[axis]) {
    Axes others = axis_range(0, tensor.rank());
    std::erase(others, axis);
    first_ = Place{{{others, number}}}.in(k, tensor);
  }
  Pointer operator[](const Expr& index) const { return first_ + index * stride_; }

 private:
  Pointer first_;
  Size stride_;
};

Size count_lines(const Tensor& tensor, int64_t axis) { return tensor.sliced(axis, 0, 1).count(); }

// Whether `a` strictly precedes `b`. NaN is above all numbers.
Expr precedes(const Expr& a, const Expr& b, bool largest) {
  const Expr high = promote(largest ? a : b);
  const Expr low = promote(largest ? b : a);
  return (!(high <= low)) & !is_nan(low);
}

Expr best_position(KernelWriter& k, const Line& line, const Size& extent, bool largest) {
  const Variable best = k.variable(line[0].load());
  const Variable position = k.variable({}, 0);
  k.loop(1, extent, [&](const Expr& i) {
    const Expr candidate = line[i].load();
    k.when(precedes(candidate, best.get(), largest), [&] {
      best.set(candidate);
      position.set(i);
    });
  });
  return position.get();
}

// A bottom-up merge sort, which is stable: ties keep the lower position first.
Pointer sorted_positions(KernelWriter& k, const Line& line, const Size& extent, bool largest) {
  const Pointer both = k.scratch(DType::i64, 2 * extent);
  k.loop(extent, [&](const Expr& i) { (both + i).store(i); });
  const auto rounds =
      static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(extent.highest() - 1)));
  const Variable run = k.variable({}, 1);
  const Variable sorted = k.variable({}, 0);  // Where the latest order starts.
  const auto merge_runs = [&] {
    const Pointer from = both + sorted.get();
    sorted.set(Expr(extent) - sorted.get());
    const Pointer to = both + sorted.get();
    const Expr pair = run.get() * 2;
    k.loop((pair + extent - 1) / pair, [&](const Expr& number) {
      const Expr start = number * pair;
      const Expr middle = at_most(start + run.get(), extent);
      const Expr end = at_most(start + pair, extent);
      const Variable left = k.variable({}, start);
      const Variable right = k.variable({}, middle);
      k.loop(start, end, [&](const Expr& i) {
        const Expr a = (from + at_most(left.get(), extent - 1)).load();
        const Expr b = (from + at_most(right.get(), extent - 1)).load();
        const Expr takes_right =
            (right.get() < end) &
            ((left.get() >= middle) | precedes(line[b].load(), line[a].load(), largest));
        (to + i).store(select(takes_right, b, a));
        left.set(left.get() + select(takes_right, 0, 1));
        right.set(right.get() + select(takes_right, 1, 0));
      });
    });
    run.set(pair);
  };
  k.loop(rounds, [&](const Expr&) { k.when(run.get() < extent, merge_runs); });
  return both + sorted.get();
}

}  // namespace

void emit(const Iota& iota, Program& program) {
  KernelWriter k(program);
  k.parallel(iota.output.count(), 1,
             [&](const Expr& i) { Line(k, iota.output, 0, 0)[i].store(i + iota.first); });
  k.launch(concat("iota ", iota.output.count()));
}

void emit(const Scan& scan, Program& program) {
  const Tensor& x = scan.x;
  const int64_t axis = scan.axis;
  const Size extent = x.dims[axis];
  const Reduction reduction = Reduction::of(scan.kind, x.dtype, extent, program.machine());
  KernelWriter k(program);
  k.parallel(count_lines(x, axis), 4 * extent, [&](const Expr& number) {
    const Line from(k, x, axis, number);
    const Line to(k, scan.output, axis, number);
    const Variable total = k.variable({reduction.dtype, 1}, reduction.identity);
    k.loop(extent, [&](const Expr& i) {
      const Expr term = cast(from[i].load(), reduction.dtype);
      total.set(reduction.combine(total.get(), term));
      to[i].store(total.get());
    });
  });
  k.launch(concat("scan ", shape_name(x.dims)));
}

void emit(const Scatter& scatter, Program& program) {
  const Tensor& indices = scatter.indices;
  const Tensor& updates = scatter.updates;
  const Tensor& target = scatter.target;
  const Axes row = axis_range(1, target.rank());
  KernelWriter k(program);
  // One task: updates of the same row have to come in order.
  k.loop(indices.count(), [&](const Expr& number) {
    const Expr index = wrap_index(Line(k, indices, 0, 0)[number].load(), target.dims[0]);
    k.loop(smaller(target.dims[0], 1) * length(target.walk(row)), [&](const Expr& i) {
      const Pointer at = Place{{{{0}, index}, {row, i}}}.in(k, target);
      const Expr update = Place{{{{0}, number}, {row, i}}}.load(k, updates);
      if (scatter.combine == "replace") return at.store(update);
      const Expr old = promote(at.load());
      at.store(Reduction::of(scatter.combine, target.dtype).combine(old, promote(update)));
    });
  });
  k.launch(concat("scatter ", shape_name(updates.dims)));
}

void emit(const TopK& top, Program& program) {
  const Tensor& x = top.x;
  const int64_t axis = top.axis;
  const Size extent = x.dims[axis];
  const Size count = top.values.dims[axis];
  KernelWriter k(program);
  k.parallel(count_lines(x, axis), (count == 1 ? 2 : 64) * extent, [&](const Expr& number) {
    const Line line(k, x, axis, number);
    const auto put = [&](const Expr& rank, const Expr& position) {
      Line(k, top.values, axis, number)[rank].store(line[position].load());
      Line(k, top.indices, axis, number)[rank].store(position);
    };
    if (count == 1) return put(0, best_position(k, line, extent, top.largest));
    const Pointer order = sorted_positions(k, line, extent, top.largest);
    k.loop(count, [&](const Expr& rank) { put(rank, (order + rank).load()); });
  });
  k.launch(concat("top_k ", shape_name(x.dims)));
}

}  // namespace graft::kernelgen
