// The ops that plugins define, as the graph needs them. op.h has the rules.
#pragma once

#include "context/pass_context.hpp"
#include "graph/graph.hpp"

namespace graft::host {

// A plugin is loaded when a node of its op is first added.
PluginOps plugin_ops(const PassContext& context);

}  // namespace graft::host
