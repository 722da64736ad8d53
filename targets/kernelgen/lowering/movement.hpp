// Reshape and concat, which are addressing where the layout allows it and copies otherwise.
#pragma once

#include "kernelgen/lowering/storage.hpp"

namespace graft::kernelgen {

Tensor reshaped(Program& program, const Tensor& x, const Sizes& dims);

void lower_concat(Program& program, Storage& storage, Node concat);

}  // namespace graft::kernelgen
