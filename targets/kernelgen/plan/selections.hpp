// Plans the ops that rank elements or boxes.
#pragma once

#include "kernelgen/plan/storage.hpp"

namespace graft::kernelgen {

// Of `top_k` or `sort`.
void plan_ranking(Plan& plan, Storage& storage, Node node);
void plan_suppression(Plan& plan, Storage& storage, Node node);

}  // namespace graft::kernelgen
