// Ops that fold the elements along axes or under a window.
#include "kernels/arithmetic.hpp"
#include "kernels/window.hpp"

namespace graft::reference {
namespace {

// Stores a fold of `count` elements, or their mean. The mean of none is NaN.
template <class Number>
void set_folded(const Tensor& y, int64_t index, Number total, bool is_mean, int64_t count) {
  if constexpr (std::floating_point<Number>) {
    if (is_mean) total /= static_cast<double>(count);
  }
  y.set(index, total);
}

void reduce(Call& call) {
  const Tensor& x = call.input(0);
  const Tensor& y = call.output();
  const std::string& kind = call.get_string("kind");
  with_wide_type(x.dtype(), [&]<class Number>(Number) {
    const auto fold = Fold<Number>::named(kind, x.dtype());
    std::vector<Number> totals(y.size(), fold.identity);
    Cursor destination = Cursor::broadcasting(y.dims(), x.dims());
    for (const int64_t i : call.range(x.size())) {
      Number& total = totals.at(destination.next());
      total = fold.combine(total, x.get<Number>(i));
    }
    for (const int64_t i : call.range(y.size()))
      set_folded(y, i, totals[i], kind == "mean", x.size() / y.size());
  });
}

void scan(Call& call) {
  const Tensor& x = call.input(0);
  const Lines lines(x, call.get_int("axis"));
  with_wide_type(x.dtype(), [&]<class Number>(Number) {
    const auto fold = Fold<Number>::named(call.get_string("kind"), x.dtype());
    for (const int64_t line : call.range(lines.count)) {
      Number total = fold.identity;
      for (const int64_t k : call.range(lines.length)) {
        total = fold.combine(total, x.get<Number>(lines.index(line, k)));
        call.output().set(lines.index(line, k), total);
      }
    }
  });
}

void pool(Call& call) {
  const Tensor& x = call.input(0);
  const Tensor& y = call.output();
  const std::string& kind = call.get_string("kind");
  const Window window(call, call.get_ints("window"), x, y);
  with_wide_type(x.dtype(), [&]<class Number>(Number) {
    const auto fold = Fold<Number>::named(kind, x.dtype());
    for (const int64_t i : call.range(y.size())) {
      const int64_t plane = i / window.position_count;
      Number total = fold.identity;
      int64_t count = 0;
      for (const int64_t tap : call.range(window.tap_count)) {
        if (const auto cell = window.cell(i % window.position_count, tap)) {
          total = fold.combine(total, x.get<Number>((plane * window.cell_count) + *cell));
          ++count;
        }
      }
      set_folded(y, i, total, kind == "average", count);
    }
  });
}

}  // namespace

KernelTable reduction_kernels() { return {{"reduce", reduce}, {"scan", scan}, {"pool", pool}}; }

}  // namespace graft::reference
