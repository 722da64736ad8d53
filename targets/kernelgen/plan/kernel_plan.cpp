#include "kernelgen/plan/kernel_plan.hpp"

namespace graft::kernelgen {

Depth Product::depth() const {
  Depth joined;
  for (int64_t axis = column_axis(), packed = batch_rank + 1; axis < left.rank();
       ++axis, ++packed) {
    const DepthStep step{left.dims[axis], left.strides[axis], panels.strides[packed]};
    if (step.extent == 1) continue;
    if (!joined.empty() && joined.back().left == step.extent * step.left &&
        joined.back().right == step.extent * step.right) {
      joined.back() = {joined.back().extent * step.extent, step.left, step.right};
    } else {
      joined.push_back(step);
    }
  }
  return joined;
}

std::string Product::title() const {
  const bool is_plain = multiplier.right.stored == multiplier.sum && !multiplier.has_short_sums;
  const int64_t sharers = staging ? staging->splits : splits;
  return concat(name, " tile ", shape_name({tile.rows, tile.columns}),
                is_plain ? "" : concat(' ', multiplier),
                sharers > 1 ? concat(" split ", sharers) : "", staging ? " staged" : "");
}

std::string Winograd::title() const {
  const bool is_usual = down.taps == 3 && across.taps == 3;
  return concat("winograd ", shape_name({down.outputs, across.outputs}),
                is_usual ? "" : concat(" of ", shape_name({down.taps, across.taps}), " taps"),
                down.stride * across.stride > 1 ? " strided " : " ",
                groups > 1 ? concat(groups, " of ") : "",
                shape_name({patches(), epilogue.output().dims[1] / groups, input.dims[1] / groups}),
                " tile ", shape_name({tile.rows, tile.columns}), " blocks ", blocks,
                chunk ? concat(" chunk ", *chunk) : "");
}

std::string Sliding::title() const {
  const Sizes& output = epilogue.output().dims;
  return concat(group_width() > 1 ? concat("groups of ", group_width(), ",") : kind, " ",
                shape_name({window.taps[1], window.taps[2]}), " to ",
                shape_name({output[2] * output[3], output[kWidthAxis], output[1]}),
                rows_together > 1 ? concat(' ', rows_together, " u8*i8") : "");
}

}  // namespace graft::kernelgen
