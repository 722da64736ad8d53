// Computes constants on the reference backend, with no passes, instruments or notice of a fallback.
#pragma once

#include "graph/graph.hpp"
#include "pipeline/compilation.hpp"

namespace graft::host {

// `compilation` has to outlive it. The backend is loaded when it is first needed.
Evaluator reference_evaluator(const Compilation& compilation);

}  // namespace graft::host
