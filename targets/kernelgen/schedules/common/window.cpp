#include "kernelgen/schedules/common/window.hpp"

#include <map>

namespace graft::kernelgen {
namespace {

constexpr int64_t kWidthAxis = Sliding::kWidthAxis;

// The first row's bytes are the lowest. Those past the last row are anything.
Expr words_of(const std::vector<Expr>& rows) {
  const auto lanes = static_cast<int32_t>(rows[0].lanes());
  const auto row = [&](size_t i) { return rows[std::min(i, rows.size() - 1)]; };
  std::vector<int32_t> picked(4 * lanes);
  for (int32_t i = 0; i < 4 * lanes; ++i)
    picked[i] = std::min<int32_t>(i % 4, rows.size() - 1) * lanes + i / 4;
  return bitcast(shuffle(join_lanes(row(0), row(1)), join_lanes(row(2), row(3)), picked),
                 {DType::u32, lanes});
}

// Each group of lanes is filled with one of its members.
Expr spread_in_groups(const Expr& vector, int64_t width, int64_t member) {
  if (width == 1) return vector;
  std::vector<int32_t> picked(vector.lanes());
  for (int64_t lane = 0; lane < vector.lanes(); ++lane)
    picked[lane] = static_cast<int32_t>((lane / width * width) + member);
  return shuffle(vector, vector, picked);
}

}  // namespace

WindowWriter::WindowWriter(KernelWriter& k, const Sliding& work)
    : k_(k),
      work_(work),
      window_(work.window),
      reduction_(work.weights ? Reduction::of(work.kind, work.sum)
                              : Reduction::of(work.kind, work.input.dtype,
                                              element_count(work.window.taps), k.machine())) {}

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
  // f32 may not hold an integer bias.
  const bool is_bias_late = work_.bias && bias.dtype() != reduction_.dtype;
  std::vector<Variable> results;
  results.reserve(run.cells.count);
  for (int64_t i = 0; i < run.cells.count; ++i)
    results.push_back(k_.variable({reduction_.dtype, run.lanes}, is_bias_late ? Expr(0) : bias));

  const bool is_plane = output()[2] == 1;
  const bool is_flat = window_.taps[0] == 1;
  const Expr z = is_plane ? Expr(0) : run.row / output()[3];
  const Expr y = is_plane ? run.row : run.row % output()[3];
  if (work_.rows_together > 1) {
    for (int64_t quad = 0; quad * work_.rows_together < window_.taps[1]; ++quad)
      add_quad_of_rows(run, quad, source(0, z, 0), y, results);
  } else {
    k_.loop(window_.taps[0] * window_.taps[1], [&](const Expr& tap_row) {
      add_row(run, tap_row, source(0, z, is_flat ? Expr(0) : tap_row / window_.taps[1]),
              source(1, y, is_flat ? tap_row : tap_row % window_.taps[1]), results);
    });
  }
  store(run, results, is_bias_late ? std::optional(bias) : std::nullopt);
}

Pointer WindowWriter::line_of(const WindowRun& run, const Expr& z, const Expr& y) {
  return run.source.line(z, y) + (run.channel - run.source.first_channel);
}

// Of four rows together, the bytes of each lane are one word.
std::vector<Expr> WindowWriter::load_weights(const WindowRun& run, const Expr& tap_row,
                                             const Expr& first_tap, int64_t member) const {
  std::vector<Expr> weights;
  for (int64_t tap = 0; work_.weights && tap < work_.unrolled_taps; ++tap) {
    const Place place{
        {{{0}, run.channel}, {{1}, member}, {{2, 3}, tap_row}, {{kWidthAxis}, first_tap + tap}}};
    const Expr loaded = place.in(k_, *work_.weights).load(run.lanes * work_.rows_together);
    weights.push_back(work_.rows_together > 1 ? bitcast(loaded, {DType::u32, run.lanes})
                                              : cast(loaded, reduction_.dtype));
  }
  return weights;
}

Expr WindowWriter::load_padding() const {
  if (!work_.fill) return reduction_.identity;
  const Expr fill = k_.pointer(*work_.fill).load();
  return work_.rows_together > 1 ? cast(fill, DType::u32) * 0x01010101
                                 : cast(fill, reduction_.dtype);
}

Expr WindowWriter::accumulate(const Expr& cells, const Expr& weights, const Expr& sums) const {
  if (work_.rows_together == 1) return multiply_add(cells, weights, sums);
  const int64_t bytes = sums.lanes() * work_.rows_together;
  return dot(bitcast(splat(cells, sums.lanes()), {DType::u8, bytes}),
             bitcast(weights, {DType::i8, bytes}), sums);
}

void WindowWriter::each_first_tap(const Builder::LoopBody& body) const {
  k_.loop(window_.taps[2] / work_.unrolled_taps, body);
}

void WindowWriter::add_row(const WindowRun& run, const Expr& tap_row, const Expr& z, const Expr& y,
                           const std::vector<Variable>& results) const {
  const Expr is_real = is_inside(z, work_.input.dims[2]) & is_inside(y, work_.input.dims[3]);
  k_.when(is_real, [&] {
    const Pointer line = line_of(run, z, y);
    each_first_tap([&](const Expr& first_tap) {
      for (int64_t member = 0; member < work_.group_width(); ++member) {
        const auto load = [&](const Expr& offset, const Expr& inside) {
          const Expr cells = cast((line + offset).load_if(inside, run.lanes), reduction_.dtype);
          return spread_in_groups(cells, work_.group_width(), member);
        };
        add_taps(run, load, load_weights(run, tap_row, first_tap, member), first_tap, results);
      }
    });
  });
  if (work_.fill) k_.when(!is_real, [&] { add_padding(run, tap_row, load_padding(), results); });
}

// A row outside the image is read from its edge, and has its weights cleared.
void WindowWriter::add_quad_of_rows(const WindowRun& run, int64_t quad, const Expr& z,
                                    const Expr& y, const std::vector<Variable>& results) const {
  const Size& height = work_.input.dims[3];
  const int64_t first = quad * work_.rows_together;
  const int64_t count = std::min(work_.rows_together, window_.taps[1] - first);
  const Expr zero = k_.constant({DType::u32, 1}, 0);
  Expr real_bytes = zero;
  std::vector<Pointer> lines;
  for (int64_t i = 0; i < count; ++i) {
    const Expr row = source(1, y, first + i);
    real_bytes = real_bytes | select(is_inside(z, work_.input.dims[2]) & is_inside(row, height),
                                     zero + (int64_t{UINT8_MAX} << (8 * i)), zero);
    lines.push_back(line_of(run, z, at_most(at_least(row, 0), larger(height - 1, 0))));
  }
  const auto load = [&](const Expr& offset, const Expr& inside) {
    std::vector<Expr> rows;
    rows.reserve(count);
    for (const Pointer& line : lines) rows.push_back((line + offset).load_if(inside, run.lanes));
    return words_of(rows);
  };
  k_.when(!equal(real_bytes, 0), [&] {
    each_first_tap([&](const Expr& first_tap) {
      std::vector<Expr> weights = load_weights(run, quad, first_tap);
      for (Expr& word : weights) word = word & real_bytes;
      add_taps(run, load, weights, first_tap, results);
    });
  });
  if (!work_.fill) return;
  k_.when(!equal(real_bytes, (int64_t{1} << (8 * count)) - 1),
          [&] { add_padding(run, quad, load_padding() & (real_bytes ^ -1), results); });
}

void WindowWriter::add_padding(const WindowRun& run, const Expr& tap_row, const Expr& padding,
                               const std::vector<Variable>& results) const {
  each_first_tap([&](const Expr& first_tap) {
    Expr sum = k_.constant({reduction_.dtype, run.lanes}, 0);
    for (const Expr& weight : load_weights(run, tap_row, first_tap))
      sum = accumulate(padding, weight, sum);
    for (const Variable& result : results) result.set(result.get() + sum);
  });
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
void WindowWriter::add_taps(const WindowRun& run, const CellLoader& load,
                            const std::vector<Expr>& weights, const Expr& first_tap,
                            const std::vector<Variable>& results) const {
  std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> readers;
  for (int64_t tap = 0; tap < work_.unrolled_taps; ++tap) {
    for (int64_t cell = 0; cell < run.cells.count; ++cell)
      readers[cell * window_.strides[2] + tap * window_.dilations[2]].emplace_back(cell, tap);
  }
  const Expr first = source(2, run.cells.first, first_tap);
  const Expr padding = load_padding();
  for (const auto& [distance, uses] : readers) {
    const Expr inside = is_inside_row(run.cells, first, distance);
    if (inside.is(0) && !work_.fill) continue;
    const Expr loaded = load((first + distance) * run.source.cell_stride, inside);
    const Expr value = padding.is(0) ? loaded : select(inside, loaded, padding);
    for (const auto& [cell, tap] : uses) {
      const Variable& result = results[cell];
      result.set(work_.weights ? accumulate(value, weights[tap], result.get())
                               : reduction_.combine(result.get(), value));
    }
  }
}

void WindowWriter::store(const WindowRun& run, const std::vector<Variable>& results,
                         const std::optional<Expr>& late_bias) const {
  const std::optional<Span>& channels = run.source.tile;
  const Expr foreign = channels && channels->most_shared > 0
                           ? k_.foreign_cells(*channels, run.channel - channels->first)
                           : Expr(0);
  const Variable sum = k_.variable({DType::f32, run.lanes}, 0);
  for (int64_t i = 0; i < run.cells.count; ++i) {
    k_.when(run.cells.holds(i), [&] {
      const Expr x = run.cells.first + i;
      Expr result = results[i].get();
      if (work_.weights && is_integer(work_.input.dtype)) result = cast_whole(result, DType::i32);
      if (late_bias) result = result + *late_bias;
      if (work_.kind == "average") {
        const Expr cells = cells_inside(0, run.row / output()[3]) *
                           cells_inside(1, run.row % output()[3]) * cells_inside(2, x);
        result = result / cast(k_.constant({}, 0) + cells, result.dtype());
      }
      const Place place{
          {{{0}, run.image}, {{1}, run.channel}, {{2, 3}, run.row}, {{kWidthAxis}, x}},
          1,
          run.lanes,
          foreign};
      const Expr stored = work_.epilogue.store(k_, place, result);
      if (work_.sums) sum.set(select(run.cells.is_fresh(i), sum.get() + stored, sum.get()));
    });
  }
  if (!work_.sums) return;
  const Place place{{{{0}, run.image},
                     {{1}, run.channel},
                     {{2}, run.row * work_.runs().tiles() + run.cells.number}}};
  k_.store_own(place.in(k_, *work_.sums), sum.get(), foreign);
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
