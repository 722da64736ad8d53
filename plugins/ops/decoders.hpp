// The expansions of the ops that language models are made of.
#pragma once

#include "graft/op.hpp"

namespace graft::ops {

Value dequantize_blocks(Graph& graph, const Operands& node, const Context& context);
Value block_matmul(Graph& graph, const Operands& node, const Context& context);
Value block_gather(Graph& graph, const Operands& node, const Context& context);

Value append_rows(Graph& graph, const Operands& node, const Context& context);
Value cached_attention(Graph& graph, const Operands& node, const Context& context);

}  // namespace graft::ops
