// The graph as plugins see it.
#pragma once

#include "graft/graph.h"

namespace graft::host {

// The table behind GRAFT_GRAPH_INTERFACE.
const graft_graph_api* graph_api();

// For a catch block: makes the exception this thread's `last_error`, and returns its code.
graft_code record_graph_error() noexcept;

// The code of this thread's latest such failure since it was last asked; GRAFT_OK if none.
graft_code take_graph_error() noexcept;

// Runs `body` by the rules of graph.h. Other tables that share `last_error` use it too.
template <class Body>
graft_code graph_call(const Body& body) noexcept {
  try {
    body();
    return GRAFT_OK;
  } catch (...) {
    return record_graph_error();
  }
}

}  // namespace graft::host
