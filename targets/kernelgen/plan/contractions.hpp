// Matrix products and direct convolutions, as products of views.
#pragma once

#include "kernelgen/plan/products.hpp"

namespace graft::kernelgen {

struct Convolution {
  Tensor input;                // [images, channels, spatial...]
  Tensor weights;              // [filters, channels / groups, taps...]
  std::optional<Tensor> bias;  // [filters]
  Window window;
  int64_t groups = 1;
  Epilogue epilogue;           // [images, filters, spatial...]
  std::optional<Tensor> fill;  // Of the padding, unless that is zero.
};

void plan_matmul(Plan& plan, const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias,
                 const Epilogue& epilogue);

// The taps along each axis that reach the image for some output. On a tiny one that is few.
std::vector<Range> live_taps(const Window& window, const Sizes& input, const Sizes& output);

// Its batch is the groups, and its rows the images and spatial axes. Pads the input if need be.
// With `input_scale`, [images, channels, 1...], the input is multiplied by that first.
Contraction direct_convolution(Plan& plan, const Convolution& convolution,
                               const std::optional<Tensor>& input_scale = {});

// Whether taps that meet only padding may be left out.
bool may_skip_taps(const Plan& plan, const Tensor& weights, const std::optional<Tensor>& fill);
// A direct convolution as one product for each of its regions, which needs no padded copy.
void plan_by_regions(Plan& plan, const Convolution& convolution);

// The weights are [channels, filters / groups, taps...].
void plan_transposed_convolution(Plan& plan, const Convolution& convolution);

}  // namespace graft::kernelgen
