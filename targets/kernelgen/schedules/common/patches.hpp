// The output of Winograd's algorithm is cut into patches. Each patch of input is transformed into
// one value on each of some planes; each plane is a product of patches by channels with channels by
// filters; and the planes are transformed back into a patch of output.
#pragma once

#include <array>
#include <functional>

#include "kernelgen/plan/kernel_plan.hpp"
#include "kernelgen/program/kernel_writer.hpp"

namespace graft::kernelgen {

class Patch {
 public:
  // Takes a vector of the patch's outputs, by its row and column.
  using OutputSink = std::function<void(int64_t y, int64_t x, const Expr& sums)>;

  Patch(KernelWriter& k, const Winograd& work, const Expr& group, const Expr& number);

  // Of the first output of those that dilation interleaves, and of its own place among them.
  const Expr& start(size_t axis) const { return start_[axis]; }
  const Expr& phase(size_t axis) const { return phase_[axis]; }

  // Stores a vector of the group's channels on each plane. Unless the filters have the transform's
  // factors, the input gets them.
  void transform_input(const Expr& channel, int64_t lanes, const Pointer& to,
                       const Size& plane_pitch, bool scales) const;

  // Returns whether any product is not finite. The transforms turn one infinite input into NaN all
  // over its patch, also where the convolution is finite, so the outputs are then to be convolved.
  Expr transform_output(const Pointer& products, const Size& plane_pitch, int64_t lanes,
                        const OutputSink& use) const;

  // One output the plain way, with `taps` at a vector of filters in the plan's.
  Expr convolve(const Expr& y, const Expr& x, const Pointer& taps, int64_t lanes) const;

  Expr output_cell(size_t axis, const Expr& cell) const {
    return start_[axis] + phase_[axis] + cell * work_.dilations[axis];
  }
  Place output_place(const Expr& y, const Expr& x, const Expr& filter, int64_t lanes) const;

 private:
  // Zeros outside the image.
  Expr load_input(const Expr& y, const Expr& x, const Expr& channel, int64_t lanes) const;

  KernelWriter& k_;
  const Winograd& work_;
  WinogradTransform down_;
  WinogradTransform across_;
  Expr group_;
  Expr image_;
  std::array<Expr, 2> start_;
  std::array<Expr, 2> phase_;
};

}  // namespace graft::kernelgen
