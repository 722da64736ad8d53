// JSON as the command prints it.
#pragma once

#include "inspect/json.hpp"

namespace graft::cli {

using inspect::Json;
using inspect::to_text;

}  // namespace graft::cli
