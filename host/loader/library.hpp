// The dynamic loader.
#pragma once

#include "graft/plugin.h"
#include "support/files.hpp"

namespace graft::host {

// Loads the library for good, with all its symbols bound and none shared with other plugins.
graft_plugin_entry_fn load_entry(const fs::path& path);

// The file that this code was loaded from.
const fs::path& host_library_path();

}  // namespace graft::host
