// The expansions of the ops that quantised models are made of.
#pragma once

#include "graft/op.hpp"

namespace graft::ops {

Value integer_matmul(Graph& graph, const Operands& node, const Context& context);
Value integer_conv(Graph& graph, const Operands& node, const Context& context);
Value look_up(Graph& graph, const Operands& node, const Context& context);
Value range(Graph& graph, const Operands& node, const Context& context);

}  // namespace graft::ops
