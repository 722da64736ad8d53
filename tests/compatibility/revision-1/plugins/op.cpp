// A custom ONNX operator: SoftClip of the domain com.example, which is limit * tanh(x / limit).
// Its expansion is all that it needs to run on every backend.
#include "graft/op.hpp"

namespace {

graft::Value soft_clip(graft::Graph& graph, const graft::Operands& node,
                       const graft::Context& /*context*/) {
  const graft::Value x = node.input(0);
  if (!graft::is_float(x.dtype())) throw graft::invalid_input("it takes floats, not ", x.dtype());
  if (!(node.get_float("limit") > 0)) throw graft::invalid_input("the limit has to be positive");
  const graft::Value limit = graph.scalar(x.dtype(), node.get_float("limit"));
  return graph.add("mul", {graph.add("tanh", {graph.add("div", {x, limit})}), limit});
}

}  // namespace

GRAFT_PLUGIN(R"({
  "name": "soft-clip",
  "version": "1.0",
  "symbolic_extents": true,
  "provides": [{
    "kind": "op",
    "name": "com.example.SoftClip",
    "inputs": 1,
    "attributes": [{"name": "limit", "type": "float", "default": 1}]
  }]
})",
             graft::op<soft_clip>("com.example.SoftClip"))
