// What this machine has to offer the process.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace graft::host {

// By the calling thread's affinity mask, and the quotas of the process's control groups.
size_t usable_cpu_count();

// What has run out, if anything: descriptors, memory, or room for temporary files.
std::optional<std::string> find_shortage();

}  // namespace graft::host
