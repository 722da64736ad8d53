#include "kernelgen/schedules/common/patches.hpp"

namespace graft::kernelgen {
namespace {

using Strip = std::vector<Expr>;

// Transforms each column of a grid, then each row of the result.
template <class Read, class Down, class Across, class Write>
void transform_grid(int64_t height, int64_t width, const Read& read, const Down& down,
                    const Across& across, const Write& write) {
  std::vector<Strip> columns;
  for (int64_t x = 0; x < width; ++x) {
    Strip column;
    for (int64_t y = 0; y < height; ++y) column.push_back(read(y, x));
    columns.push_back(down(column));
  }
  for (int64_t y = 0; y < std::ssize(columns[0]); ++y) {
    Strip row;
    for (const Strip& column : columns) row.push_back(column[y]);
    const Strip result = across(row);
    for (int64_t x = 0; x < std::ssize(result); ++x) write(y, x, result[x]);
  }
}

}  // namespace

Patch::Patch(KernelWriter& k, const Winograd& work, const Expr& group, const Expr& number)
    : k_(k), work_(work), down_(work.down), across_(work.across), group_(group) {
  const Expr row = number / work.patches_along(1);
  const std::array<Expr, 2> places{row % work.patches_along(0), number % work.patches_along(1)};
  image_ = row / work.patches_along(0);
  for (const size_t axis : {0, 1}) {
    start_[axis] = places[axis] / work.dilations[axis] * work.reach(axis);
    phase_[axis] = places[axis] % work.dilations[axis];
  }
}

Expr Patch::load_input(const Expr& y, const Expr& x, const Expr& channel, int64_t lanes) const {
  const auto place = [&](size_t axis, int64_t stride, const Expr& cell) {
    return (start_[axis] + phase_[axis]) * stride + cell * work_.dilations[axis] -
           work_.pads_before[axis];
  };
  const Tensor& input = work_.input;
  const Expr row = place(0, work_.down.stride, y);
  const Expr column = place(1, work_.across.stride, x);
  const Pointer at = k_.pointer(input) + image_ * input.strides[0] + row * input.strides[2] +
                     column * input.strides[3] + (group_ * work_.channels() + channel);
  return at.load_if(is_inside(row, input.dims[2]) & is_inside(column, input.dims[3]), lanes);
}

void Patch::transform_input(const Expr& channel, int64_t lanes, const Pointer& to,
                            const Size& plane_pitch, bool scales) const {
  transform_grid(
      down_.cells(), across_.cells(),
      [&](int64_t y, int64_t x) { return load_input(y, x, channel, lanes); },
      [&](const Strip& cells) { return down_.of_input(cells); },
      [&](const Strip& cells) { return across_.of_input(cells); },
      [&](int64_t y, int64_t x, const Expr& value) {
        const double scale = scales ? down_.scale(y) * across_.scale(x) : 1;
        (to + Expr(plane_pitch) * ((y * across_.points()) + x))
            .store(scale == 1 ? value : value * scale);
      });
}

Expr Patch::transform_output(const Pointer& products, const Size& plane_pitch, int64_t lanes,
                             const OutputSink& use) const {
  Expr witnesses = k_.constant({DType::f32, lanes}, 0);
  transform_grid(
      down_.points(), across_.points(),
      [&](int64_t y, int64_t x) {
        return (products + Expr(plane_pitch) * ((y * across_.points()) + x)).load(lanes);
      },
      [&](const Strip& cells) { return down_.to_output(cells); },
      [&](const Strip& cells) { return across_.to_output(cells); },
      [&](int64_t y, int64_t x, const Expr& value) {
        use(y, x, value);
        if (down_.is_witness(y) && across_.is_witness(x)) witnesses = witnesses + value;
      });
  return any_lane(is_nan(witnesses * 0));
}

Expr Patch::convolve(const Expr& y, const Expr& x, const Pointer& taps, int64_t lanes) const {
  const int64_t count = down_.taps() * across_.taps();
  const Variable sum = k_.variable({DType::f32, lanes}, 0);
  k_.loop(count, [&](const Expr& tap) {
    const Expr row = y * work_.down.stride + tap / across_.taps();
    const Expr column = x * work_.across.stride + tap % across_.taps();
    k_.loop(work_.channels(), [&](const Expr& channel) {
      const Expr input = load_input(row, column, channel, 1);
      const Expr weight =
          promote((taps + (channel * count + tap) * work_.tile.pitch()).load(lanes));
      sum.set(multiply_add(input, weight, sum.get()));
    });
  });
  return sum.get();
}

Place Patch::output_place(const Expr& y, const Expr& x, const Expr& filter, int64_t lanes) const {
  return {
      {{{0}, image_}, {{1}, filter}, {{2}, output_cell(0, y)}, {{3}, output_cell(1, x)}}, 1, lanes};
}

}  // namespace graft::kernelgen
