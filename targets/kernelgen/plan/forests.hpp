// Plans the op `ml.walk_trees`.
#pragma once

#include "kernelgen/plan/storage.hpp"

namespace graft::kernelgen {

// Whether its tables are constants in which no walk can stray.
bool has_sound_tables(Node walk);

void plan_forest(Plan& plan, Storage& storage, Node walk);

}  // namespace graft::kernelgen
