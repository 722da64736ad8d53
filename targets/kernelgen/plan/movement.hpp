// Reshape, stretch and concat, which are addressing where the layout allows it and copies
// otherwise.
#pragma once

#include "kernelgen/plan/storage.hpp"

namespace graft::kernelgen {

void plan_reshape(Plan& plan, Storage& storage, Node reshape);
void plan_stretch(Plan& plan, Storage& storage, Node stretch);
void plan_scatter(Plan& plan, Storage& storage, Node scatter);
void plan_concat(Plan& plan, Storage& storage, Node concat);

}  // namespace graft::kernelgen
