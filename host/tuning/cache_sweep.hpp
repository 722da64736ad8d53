// Leaves the processor's caches as the rest of a model would between two runs of one kernel.
#pragma once

#include <cstddef>
#include <cstdint>

namespace graft::host {

// Reads that many bytes of other data, each of the threads its share. Unlike flushing the kernel's
// weights, this also reaches a driver's copy of them. One thread at a time may call it.
void sweep_caches(uint64_t bytes, size_t thread_count);

}  // namespace graft::host
