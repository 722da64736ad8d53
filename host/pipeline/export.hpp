// A whole model as the files of a library that runs without Graft.
#pragma once

#include "import/importer.hpp"
#include "partition/backend.hpp"

namespace graft::host {

using Files = std::vector<Section>;

// Throws `usage_error` unless it is a C identifier.
void check_library_name(std::string_view name);

// Throws `unsupported`, naming the dimension or the node in the way.
std::pair<Program, Files> export_model(Compilation& compilation, ImportedModel model);

}  // namespace graft::host
