// Windows that slide over each channel on its own: depthwise convolutions and pools.
#pragma once

#include <string>

#include "kernelgen/schedules/convolution.hpp"

namespace graft::kernelgen {

// With `sums_output`, returns [images, channels, parts]: sums that add up to each channel's total
// of what was stored. A global pool that follows then need not read the whole output again.
std::optional<Tensor> emit_depthwise(Program& program, const Convolution& convolution,
                                     bool sums_output);

void emit_pool(Program& program, const std::string& kind, const Tensor& input, const Window& window,
               const Epilogue& epilogue);

}  // namespace graft::kernelgen
