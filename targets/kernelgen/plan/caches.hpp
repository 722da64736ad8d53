// Plans the ops on a decoder's cache.
#pragma once

#include "kernelgen/plan/storage.hpp"

namespace graft::kernelgen {

void plan_append(Plan& plan, Storage& storage, Node node);
void plan_cached_attention(Plan& plan, Storage& storage, Node node, const Epilogue& epilogue);

}  // namespace graft::kernelgen
