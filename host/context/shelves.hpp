// The cache as context.h lends it to plugins.
#pragma once

#include "graft/context.h"

namespace graft::host {

int32_t find_cached(const graft_call* call, graft_str shelf, graft_str key,
                    graft_writer content) noexcept;
void store_cached(const graft_call* call, graft_str shelf, graft_str key,
                  graft_bytes content) noexcept;

}  // namespace graft::host
