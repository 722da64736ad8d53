// Reshape and concat, which are addressing where the layout allows it and copies otherwise.
#pragma once

#include "kernelgen/plan/storage.hpp"

namespace graft::kernelgen {

Tensor reshaped(Plan& plan, const Tensor& x, const Sizes& dims);

void plan_concat(Plan& plan, Storage& storage, Node concat);

}  // namespace graft::kernelgen
