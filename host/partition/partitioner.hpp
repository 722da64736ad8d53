// Shares a graph out among the backends, and has each compile its partitions.
#pragma once

#include "import/importer.hpp"
#include "partition/backend.hpp"

namespace graft::host {

// Throws `unsupported`, with every op that is left and the reasons, unless all nodes are taken.
Program build_program(Compilation& compilation, const std::list<Backend>& backends,
                      ImportedModel model);

}  // namespace graft::host
