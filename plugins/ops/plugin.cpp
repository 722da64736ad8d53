// Ops that importers need, and that a backend can do better than by their expansions.
#include "graft/op.hpp"

namespace graft::ops {
namespace {

// Each axis becomes its repeats times itself, and one of those two is 1.
Value stretch(Graph& graph, const Operands& node, const Context& /*context*/) {
  const Value x = node.input(0);
  const Shape shape = node.get_extents("shape");
  if (std::ssize(shape) != x.rank())
    throw invalid_input("shape ", x.shape(), " does not have the rank of ", shape);
  Shape apart;
  Shape repeated;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Extent own = x.extent(axis);
    const Extent wanted = shape[axis];
    if (own != wanted) {
      // (own - 1) * (wanted - own) == 0
      graph.require(own * wanted + own, GRAFT_RELATION_EQUAL, own * own + wanted,
                    concat("shape ", x.shape(), " does not broadcast to ", shape));
      apart.emplace_back(1);
      repeated.push_back(wanted / Extent::max(own, 1));
    }
    apart.push_back(own);
    repeated.push_back(own);
  }
  const Value all = graph.add("broadcast", {graph.add("reshape", {x}, {{"shape", apart}})},
                              {{"shape", repeated}});
  return graph.add("reshape", {all}, {{"shape", shape}});
}

}  // namespace
}  // namespace graft::ops

GRAFT_PLUGIN(R"({
  "name": "ops",
  "version": "0.1.0",
  "abi": [1, 1],
  "op_set": 1,
  "symbolic_extents": true,
  "description": "Ops beyond the op set, which the generated kernels take whole",
  "provides": [
    {"kind": "op", "name": "graft.stretch", "attributes": [{"name": "shape", "type": "extents"}]}
  ]
})",
             graft::op<graft::ops::stretch>("graft.stretch"))
