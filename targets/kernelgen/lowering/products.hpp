// States matrix products and convolutions as contractions of views, or picks a special schedule.
#pragma once

#include "kernelgen/schedules/contraction.hpp"
#include "kernelgen/schedules/convolution.hpp"

namespace graft::kernelgen {

void emit_matmul(Program& program, const Tensor& a, const Tensor& b,
                 const std::optional<Tensor>& bias, const Epilogue& epilogue);

// Its batch is the groups, and its rows the images and spatial axes. Pads the input if need be.
// With `input_scale`, [images, channels, 1...], the input is multiplied by that first.
Contraction direct_convolution(Program& program, const Convolution& convolution,
                               const std::optional<Tensor>& input_scale);

// The weights are [channels, filters / groups, taps...].
void emit_transposed_convolution(Program& program, const Convolution& convolution);

}  // namespace graft::kernelgen
