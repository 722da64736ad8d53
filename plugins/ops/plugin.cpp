// Ops that importers and passes need, and that a backend can do better than by their expansions.
#include "decoders.hpp"
#include "graft/op.hpp"
#include "quantized.hpp"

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

// Flags that are not set all go to a first cell, which is dropped, and those past the count to a
// last.
Value true_places(Graph& graph, const Operands& node, const Context& /*context*/) {
  const Value flags = node.input(0);
  const Shape count = node.get_extents("count");
  if (flags.dtype() != DType::boolean || flags.rank() != 1 || count.size() != 1)
    throw invalid_input("it takes a vector of bool, and one count");
  const Value ones = graph.add("cast", {flags}, {{"to", DType::i64}});
  const Value numbers = graph.add("scan", {ones}, {{"kind", "sum"}, {"axis", 0}});
  const Value last = graph.add("extent", {}, {{"value", Shape{count[0] + 1}}});
  const Value targets = graph.add("min", {graph.add("mul", {numbers, ones}), last});
  const Value zeros =
      graph.add("broadcast", {graph.scalar(DType::i64, 0)}, {{"shape", Shape{count[0] + 2}}});
  const Value all =
      graph.add("scatter", {zeros, targets, graph.add("iota", {}, {{"shape", flags.shape()}})});
  return graph.add("slice", {all}, {{"starts", Shape{1}}, {"shape", count}});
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
    {"kind": "op", "name": "graft.stretch", "attributes": [{"name": "shape", "type": "extents"}]},
    {"kind": "op", "name": "graft.true_places", "attributes": [{"name": "count", "type": "extents"}]},
    {"kind": "op", "name": "graft.integer_matmul", "inputs": 2, "optional_inputs": 1},
    {"kind": "op", "name": "graft.integer_conv", "inputs": 3, "optional_inputs": 1, "attributes": [
      {"name": "strides", "type": "ints"}, {"name": "dilations", "type": "ints"},
      {"name": "pads_before", "type": "ints"}, {"name": "pads_after", "type": "ints"},
      {"name": "groups", "type": "int", "default": 1}]},
    {"kind": "op", "name": "graft.look_up", "inputs": 2},
    {"kind": "op", "name": "graft.range"},
    {"kind": "op", "name": "graft.dequantize_blocks", "inputs": 2, "optional_inputs": 1,
     "attributes": [{"name": "bits", "type": "int"}]},
    {"kind": "op", "name": "graft.block_matmul", "inputs": 3, "optional_inputs": 1, "attributes": [
      {"name": "bits", "type": "int"}, {"name": "rounds_input", "type": "int", "default": 0}]},
    {"kind": "op", "name": "graft.block_gather", "inputs": 3, "optional_inputs": 1,
     "attributes": [{"name": "bits", "type": "int"}]},
    {"kind": "op", "name": "graft.append_rows", "inputs": 3,
     "attributes": [{"name": "length", "type": "extents"}]},
    {"kind": "op", "name": "graft.cached_attention", "inputs": 6, "optional_inputs": 1, "attributes": [
      {"name": "scale", "type": "float"}, {"name": "softcap", "type": "float", "default": 0},
      {"name": "causal", "type": "int", "default": 1}, {"name": "window", "type": "int", "default": 0}]}
  ]
})",
             graft::op<graft::ops::stretch>("graft.stretch"),
             graft::op<graft::ops::true_places>("graft.true_places"),
             graft::op<graft::ops::integer_matmul>("graft.integer_matmul"),
             graft::op<graft::ops::integer_conv>("graft.integer_conv"),
             graft::op<graft::ops::look_up>("graft.look_up"),
             graft::op<graft::ops::range>("graft.range"),
             graft::op<graft::ops::dequantize_blocks>("graft.dequantize_blocks"),
             graft::op<graft::ops::block_matmul>("graft.block_matmul"),
             graft::op<graft::ops::block_gather>("graft.block_gather"),
             graft::op<graft::ops::append_rows>("graft.append_rows"),
             graft::op<graft::ops::cached_attention>("graft.cached_attention"))
