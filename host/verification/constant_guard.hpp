// Constants are shared and immutable, but nothing stops a plugin from writing through their
// pointers.
#pragma once

#include <functional>

#include "graph/graph.hpp"
#include "pipeline/compilation.hpp"

namespace graft::host {

// The constants of some graphs, which it keeps alive.
struct LentConstants {
  LentConstants() = default;
  explicit LentConstants(const Graph& graph) { add(graph); }
  void add(const Graph& graph);

  std::map<std::pair<const std::byte*, size_t>, HostTensor> by_place;
};

// Runs `call`, which lends them to the plugin. Those that it changed are restored, and it
// then counts as a `wrong_answer`. That takes a copy of them, so a bundled plugin is watched only
// when verifying.
void guard_constants(const Compilation& compilation, const Extension& callee,
                     const LentConstants& constants, const std::function<void()>& call);

}  // namespace graft::host
