// 3x3 convolutions of stride 1 with fewer multiplications, by Winograd's algorithm.
#pragma once

#include "kernelgen/schedules/convolution.hpp"

namespace graft::kernelgen {

// Returns false, and emits nothing, where the algorithm does not apply or does not pay.
bool try_emit_winograd(Program& program, const Convolution& convolution);

}  // namespace graft::kernelgen
