// Windows that slide over each channel on its own: depthwise convolutions and pools.
#pragma once

#include <string>

#include "kernelgen/schedules/contraction.hpp"
#include "kernelgen/schedules/convolution.hpp"

namespace graft::kernelgen {

struct WindowWork {
  std::string kind;  // "depthwise", or a kind of pool.
  Tensor input;
  Window window;
  Epilogue epilogue;
  std::optional<Tensor> weights;
  std::optional<Tensor> bias;
  // A 2-D convolution in one group that yields `input`, which is then never stored: its lines are
  // computed as the window reaches them.
  std::optional<Contraction> producer;
};

// With `sums_output`, returns [images, channels, parts]: sums that add up to each channel's total
// of what was stored. A global pool that follows then need not read the whole output again.
std::optional<Tensor> emit_window(Program& program, const WindowWork& work, bool sums_output);

}  // namespace graft::kernelgen
