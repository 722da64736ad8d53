// What `graft info` says. docs/debugging.md lists the fields.
#pragma once

#include "inspect/json.hpp"
#include "inspect/model_file.hpp"

namespace graft::inspect {

// A model is imported with `options`, and nothing is compiled. No code of an artifact is loaded.
Json describe(ModelFile& file, embed::CompileOptions options);

}  // namespace graft::inspect
