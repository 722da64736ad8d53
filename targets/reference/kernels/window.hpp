// The geometry that conv, conv_transpose and pool share.
#pragma once

#include <optional>

#include "call.hpp"

namespace graft::reference {

// A window of `taps` that is laid on a grid of `cells` at a number of `positions`. All three are
// counted in row-major order over the spatial axes.
class Window {
 public:
  Window(const Call& call, const Dims& window, const Tensor& cells, const Tensor& positions) {
    for (size_t axis = window.size(); axis-- > 0;) {
      axes_.push_back({.taps = window[axis],
                       .cells = cells.dims().at(axis + 2),
                       .positions = positions.dims().at(axis + 2),
                       .stride = call.get_ints("strides").at(axis),
                       .dilation = call.get_ints("dilations").at(axis),
                       .pad = call.get_ints("pads_before").at(axis)});
      tap_count *= axes_.back().taps;
      cell_count *= axes_.back().cells;
      position_count *= axes_.back().positions;
    }
  }

  // Nothing if the tap falls outside the grid.
  std::optional<int64_t> cell(int64_t position, int64_t tap) const {
    int64_t index = 0;
    int64_t cells_inside = 1;
    for (const Axis& axis : axes_) {
      const int64_t along =
          (position % axis.positions * axis.stride) + (tap % axis.taps * axis.dilation) - axis.pad;
      if (along < 0 || along >= axis.cells) return std::nullopt;
      index += along * cells_inside;
      cells_inside *= axis.cells;
      position /= axis.positions;
      tap /= axis.taps;
    }
    return index;
  }

  int64_t tap_count = 1;
  int64_t cell_count = 1;
  int64_t position_count = 1;

 private:
  struct Axis {
    int64_t taps, cells, positions, stride, dilation, pad;
  };

  std::vector<Axis> axes_;  // Innermost first.
};

}  // namespace graft::reference
