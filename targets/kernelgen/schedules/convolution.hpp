// A convolution or a pool, as the schedules for them receive it.
#pragma once

#include <optional>

#include "kernelgen/fusion/epilogue.hpp"

namespace graft::kernelgen {

// One entry for each spatial axis.
struct Window {
  Dims taps;
  Dims strides;
  Dims dilations;
  Dims pads_before;
  Dims pads_after;
};

struct Convolution {
  Tensor input;                // [images, channels, spatial...]
  Tensor weights;              // [filters, channels / groups, taps...]
  std::optional<Tensor> bias;  // [filters]
  Window window;
  int64_t groups = 1;
  Epilogue epilogue;  // [images, filters, spatial...]

  Size flops() const {
    return 2 * epilogue.output().count() * weights.dims[1] * element_count(window.taps);
  }
};

}  // namespace graft::kernelgen
