// Plans the ops on weights in blocks.
#pragma once

#include "kernelgen/plan/storage.hpp"

namespace graft::kernelgen {

// Whether the kernel that rounds a product's input to bytes can compute this group on the way.
bool feeds_rounded_product(const Group& group);

// `source` is such a group, or null.
void plan_block_matmul(Plan& plan, Storage& storage, const Group& group, const Group* source);
void plan_block_gather(Plan& plan, Storage& storage, const Group& group);

}  // namespace graft::kernelgen
