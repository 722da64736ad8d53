#include "kernelgen/schedules/common/window.hpp"

#include <map>

namespace graft::kernelgen {
namespace {

constexpr int64_t kWidthAxis = Sliding::kWidthAxis;

}  // namespace

WindowWriter::WindowWriter(KernelWriter& k, const Sliding& work)
    : k_(k),
      work_(work),
      window_(work.window),
      reduction_(Reduction::of(work.kind, work.input.dtype,
                               work.weights ? 0 : element_count(work.window.taps), k.machine())) {}

WindowSource WindowWriter::input_of(const Expr& image) const {
  const auto line = [image, this](const Expr& z, const Expr& y) {
    return Place{{{{0}, image}, {{2}, z}, {{3}, y}}}.in(k_, work_.input);
  };
  return {line, work_.input.strides[kWidthAxis], 0, output()[1]};
}

Expr WindowWriter::source(int64_t axis, const Expr& cell, const Expr& tap) const {
  return cell * window_.strides[axis] + tap * window_.dilations[axis] - window_.pads_before[axis];
}

void WindowWriter::compute(const WindowRun& run) const {
  const Expr bias = work_.bias
                        ? promote(Place{{{{0}, run.channel}}, 0, run.lanes}.load(k_, *work_.bias))
                        : reduction_.identity;
  std::vector<Variable> results;
  results.reserve(run.cells.count);
  for (int64_t i = 0; i < run.cells.count; ++i)
    results.push_back(k_.variable({reduction_.dtype, run.lanes}, bias));

  const bool is_plane = output()[2] == 1;
  const bool is_flat = window_.taps[0] == 1;
  const Expr z = is_plane ? Expr(0) : run.row / output()[3];
  const Expr y = is_plane ? run.row : run.row % output()[3];
  k_.loop(window_.taps[0] * window_.taps[1], [&](const Expr& tap_row) {
    const Expr source_z = source(0, z, is_flat ? Expr(0) : tap_row / window_.taps[1]);
    const Expr source_y = source(1, y, is_flat ? tap_row : tap_row % window_.taps[1]);
    k_.when(
        is_inside(source_z, work_.input.dims[2]) & is_inside(source_y, work_.input.dims[3]), [&] {
          const Pointer line =
              run.source.line(source_z, source_y) + (run.channel - run.source.first_channel);
          k_.loop(window_.taps[2] / work_.unrolled_taps,
                  [&](const Expr& first_tap) { add_taps(run, line, tap_row, first_tap, results); });
        });
  });
  store(run, results);
}

// Only the loads that can lie in the padding are checked.
Expr WindowWriter::is_inside_row(const Span& cells, const Expr& first, int64_t distance) const {
  const Size& width = work_.input.dims[kWidthAxis];
  if (cells.overhung || work_.unrolled_taps < window_.taps[2])
    return is_inside(first + distance, width);
  const int64_t stride = window_.strides[2];
  const int64_t from_first = distance - window_.pads_before[2];
  const int64_t farthest =
      ((cells.count - 1) * stride) + ((window_.taps[2] - 1) * window_.dilations[2]);
  const bool is_past_start = (cells.lowest_first * stride) + from_first >= 0;
  const bool is_before_end = distance <= farthest - window_.pads_after[2] ||
                             (cells.highest_first < Size::kUnbounded &&
                              (cells.highest_first * stride) + from_first < width.lowest());
  return (is_past_start ? Expr(1) : first + distance >= 0) &
         (is_before_end ? Expr(1) : first + distance < width);
}

// Each input cell is loaded once, for all the results that it counts in.
void WindowWriter::add_taps(const WindowRun& run, const Pointer& line, const Expr& tap_row,
                            const Expr& first_tap, const std::vector<Variable>& results) const {
  std::vector<Expr> weights;
  std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> readers;
  for (int64_t tap = 0; tap < work_.unrolled_taps; ++tap) {
    const Place place{{{{0}, run.channel}, {{2, 3}, tap_row}, {{kWidthAxis}, first_tap + tap}}};
    if (work_.weights)
      weights.push_back(cast(place.in(k_, *work_.weights).load(run.lanes), reduction_.dtype));
    for (int64_t cell = 0; cell < run.cells.count; ++cell)
      readers[cell * window_.strides[2] + tap * window_.dilations[2]].emplace_back(cell, tap);
  }
  const Expr first = source(2, run.cells.first, first_tap);
  for (const auto& [distance, uses] : readers) {
    const Expr inside = is_inside_row(run.cells, first, distance);
    if (inside.is(0)) continue;
    const Expr loaded =
        cast((line + (first + distance) * run.source.cell_stride).load_if(inside, run.lanes),
             reduction_.dtype);
    const Expr value =
        reduction_.identity.is(0) ? loaded : select(inside, loaded, reduction_.identity);
    for (const auto& [cell, tap] : uses) {
      const Variable& result = results[cell];
      result.set(work_.weights ? multiply_add(value, weights[tap], result.get())
                               : reduction_.combine(result.get(), value));
    }
  }
}

void WindowWriter::store(const WindowRun& run, const std::vector<Variable>& results) const {
  const Variable sum = k_.variable({DType::f32, run.lanes}, 0);
  for (int64_t i = 0; i < run.cells.count; ++i) {
    k_.when(run.cells.holds(i), [&] {
      const Expr x = run.cells.first + i;
      Expr result = results[i].get();
      if (work_.kind == "average") {
        const Expr cells = cells_inside(0, run.row / output()[3]) *
                           cells_inside(1, run.row % output()[3]) * cells_inside(2, x);
        result = result / cast(k_.constant({}, 0) + cells, result.dtype());
      }
      const Place place{
          {{{0}, run.image}, {{1}, run.channel}, {{2, 3}, run.row}, {{kWidthAxis}, x}},
          1,
          run.lanes};
      const Expr stored = work_.epilogue.store(k_, place, result);
      if (work_.sums) sum.set(select(run.cells.is_fresh(i), sum.get() + stored, sum.get()));
    });
  }
  if (!work_.sums) return;
  const Place place{{{{0}, run.image},
                     {{1}, run.channel},
                     {{2}, run.row * work_.runs().tiles() + run.cells.number}}};
  place.in(k_, *work_.sums).store(sum.get());
}

Expr WindowWriter::cells_inside(int64_t axis, const Expr& cell) const {
  const int64_t dilation = window_.dilations[axis];
  const Expr start = source(axis, cell, 0);
  const auto taps_below = [&](const Expr& bound) {
    return at_most((at_least(bound - start, 0) + dilation - 1) / dilation, window_.taps[axis]);
  };
  return taps_below(work_.input.dims[2 + axis]) - taps_below(0);
}

}  // namespace graft::kernelgen
