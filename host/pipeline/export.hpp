// A whole model as the files of a library that runs without Graft.
#pragma once

#include "import/importer.hpp"
#include "partition/backend.hpp"

namespace graft::host {

// Throws `usage_error` unless it is a C identifier.
void check_library_name(std::string_view name);

// Each section is a file. Throws `unsupported`, naming the dimension or the partition in the way.
Partition export_model(const Compilation& compilation, const std::list<Backend>& backends,
                       ImportedModel model, std::string_view name);

}  // namespace graft::host
