#include "kernelgen/schedules/sequential.hpp"

#include <bit>

#include "kernelgen/fusion/epilogue.hpp"
#include "kernelgen/schedules/reduction.hpp"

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

void emit_iota(Program& program, const Tensor& output) {
  KernelWriter k(program);
  k.parallel(output.count(), 1, [&](const Expr& i) { Line(k, output, 0, 0)[i].store(i); });
  k.launch(concat("iota ", output.count()));
}

void emit_size(Program& program, const Size& size, const Tensor& output) {
  KernelWriter k(program);
  k.pointer(output).store(size);
  k.launch("extent");
}

void emit_scan(Program& program, const std::string& kind, const Tensor& x, int64_t axis,
               const Tensor& output) {
  const Size extent = x.dims[axis];
  const Reduction reduction = Reduction::of(kind, x.dtype, extent, program.machine());
  KernelWriter k(program);
  k.parallel(count_lines(x, axis), 4 * extent, [&](const Expr& number) {
    const Line from(k, x, axis, number);
    const Line to(k, output, axis, number);
    const Variable total = k.variable({reduction.dtype, 1}, reduction.identity);
    k.loop(extent, [&](const Expr& i) {
      const Expr term = cast(from[i].load(), reduction.dtype);
      total.set(reduction.combine(total.get(), term));
      to[i].store(total.get());
    });
  });
  k.launch(concat("scan ", shape_name(x.dims)));
}

void emit_scatter(Program& program, const std::string& combine, const Tensor& indices,
                  const Tensor& updates, const Tensor& target) {
  const Axes row = axis_range(1, target.rank());
  KernelWriter k(program);
  // One task: updates of the same row have to come in order.
  k.loop(indices.count(), [&](const Expr& number) {
    const Expr index = wrap_index(Line(k, indices, 0, 0)[number].load(), target.dims[0]);
    k.loop(smaller(target.dims[0], 1) * length(target.walk(row)), [&](const Expr& i) {
      const Pointer at = Place{{{{0}, index}, {row, i}}}.in(k, target);
      const Expr update = Place{{{{0}, number}, {row, i}}}.load(k, updates);
      if (combine == "replace") return at.store(update);
      const Expr old = promote(at.load());
      at.store(Reduction::of(combine, target.dtype).combine(old, promote(update)));
    });
  });
  k.launch(concat("scatter ", shape_name(updates.dims)));
}

void emit_top_k(Program& program, const Tensor& x, int64_t axis, bool largest, const Tensor& values,
                const Tensor& indices) {
  const Size extent = x.dims[axis];
  const Size count = values.dims[axis];
  KernelWriter k(program);
  k.parallel(count_lines(x, axis), (count == 1 ? 2 : 64) * extent, [&](const Expr& number) {
    const Line line(k, x, axis, number);
    const auto put = [&](const Expr& rank, const Expr& position) {
      Line(k, values, axis, number)[rank].store(line[position].load());
      Line(k, indices, axis, number)[rank].store(position);
    };
    if (count == 1) return put(0, best_position(k, line, extent, largest));
    const Pointer order = sorted_positions(k, line, extent, largest);
    k.loop(count, [&](const Expr& rank) { put(rank, (order + rank).load()); });
  });
  k.launch(concat("top_k ", shape_name(x.dims)));
}

}  // namespace graft::kernelgen
