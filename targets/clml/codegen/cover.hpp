// Finds the chains of the pattern table among some nodes.
#pragma once

#include "clml/api/operators.h"
#include "clml/codegen/table.hpp"
#include "graft/cxx/context.hpp"

namespace graft::clml {

// The library that the config names. A machine that only compiles need not have it, and then gets
// what every version of the interface has.
graft_clml_library library_to_compile_for(const Context& context);

// From the last node back, so that each chain is as long as it can be. `take` gets the verdict on
// each node that is in no chain yet, and says whether it took the chain.
void cover(const std::vector<Node>& nodes, const Limits& limits,
           const std::function<bool(Node, const Verdict&)>& take);

}  // namespace graft::clml
