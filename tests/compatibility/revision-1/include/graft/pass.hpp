// Writing a pass in C++: a function `void (graft::Graph&, const graft::Context&)`.
#pragma once

#include "graft/cxx/graph.hpp"
#include "graft/cxx/plugin.hpp"
#include "graft/pass.h"

namespace graft {

template <void (*Run)(Graph&, const Context&)>
Provided pass(std::string_view name) {
  static constexpr graft_pass kTable{.size = sizeof(graft_pass),
                                     .data = nullptr,
                                     .run = [](void*, const graft_call* call, graft_graph* handle) {
                                       return guard(call, [&] {
                                         Graph graph(call, handle);
                                         Run(graph, Context(call));
                                       });
                                     }};
  return {GRAFT_PASS_INTERFACE, name, &kTable};
}

}  // namespace graft
