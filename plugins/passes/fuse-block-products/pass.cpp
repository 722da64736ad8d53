// Keeps weights in blocks packed where they are multiplied or gathered, and makes one product of
// those with the same input, such as Q, K and V.
#include "graft/pass.hpp"
#include "support/values.hpp"

namespace graft::passes {
namespace {

Value read_packed(Graph& graph, Node node) {
  const bool is_product = node.is("matmul");
  if (!is_product && (!node.is("gather") || node.get_int("axis") != 0)) return {};
  Node source = node.input(is_product ? 1 : 0).producer();
  if (is_product) {
    if (!source.is("transpose") || source.get_ints("perm") != Dims{1, 0}) return {};
    source = source.input(0).producer();
  }
  if (!source.is("graft.dequantize_blocks")) return {};
  std::vector<Value> inputs = source.inputs();
  inputs.insert(inputs.begin(), node.input(is_product ? 0 : 1));
  const Value result = graph.add(is_product ? "graft.block_matmul" : "graft.block_gather", inputs,
                                 source.attributes());
  return is_product && node.input(2) ? graph.add("add", {result, node.input(2)}) : result;
}

// Weights that another node reads would be stored twice.
bool has_own_weights(Node product) {
  for (size_t i = 1; i < product.input_count(); ++i) {
    if (!product.input(i).is_constant()) return false;
  }
  return static_cast<bool>(product.input(1).sole_user());
}

bool are_alike(Node a, Node b) {
  return b.is("graft.block_matmul") && a.input(0) == b.input(0) && has_own_weights(b) &&
         a.input_count() == b.input_count() && a.input(1).dim(2) == b.input(1).dim(2) &&
         a.inputs().back().dtype() == b.inputs().back().dtype() &&
         a.get_int("bits") == b.get_int("bits") &&
         a.get_int("rounds_input") == b.get_int("rounds_input");
}

Value stacked(Graph& graph, const std::vector<Node>& products, size_t index) {
  Dims dims = products[0].input(index).dims();
  dims[0] = 0;
  for (const Node product : products) dims[0] += product.input(index).dim(0);
  return graph.build_constant(products[0].input(index).dtype(), dims, [&](std::span<std::byte> to) {
    auto end = to.begin();
    for (const Node product : products)
      end = std::ranges::copy(product.input(index).bytes(), end).out;
  });
}

void merge_with_siblings(Graph& graph, Node first) {
  std::vector<Node> products = first.input(0).users();
  std::erase_if(products, [&](Node other) { return !are_alike(first, other); });
  if (products.size() < 2 || !has_own_weights(first)) return;
  std::vector<Value> inputs{first.input(0)};
  for (size_t i = 1; i < first.input_count(); ++i) inputs.push_back(stacked(graph, products, i));
  const Value all = graph.add("graft.block_matmul", inputs, first.attributes());
  Shape starts(all.rank(), 0);
  for (const Node product : products) {
    const Shape shape = product.output().shape();
    graph.replace(product.output(),
                  graph.add("slice", {all}, {{"starts", starts}, {"shape", shape}}));
    starts.back() = starts.back() + shape.back();
  }
}

void fuse_block_products(Graph& graph, const Context& /*context*/) {
  for (const Node node : graph.nodes()) {
    if (const Value packed = read_packed(graph, node)) graph.replace(node.output(), packed);
  }
  for (const Node node : graph.nodes("graft.block_matmul")) merge_with_siblings(graph, node);
}

}  // namespace
}  // namespace graft::passes

GRAFT_PLUGIN(R"({
  "name": "fuse-block-products", "version": "0.1.0", "abi": [1, 1], "op_set": 1,
  "symbolic_extents": true,
  "description": "Multiplies and gathers weights in blocks as they are packed, and merges products",
  "provides": [{"kind": "pass", "name": "fuse-block-products",
                "phase": "optimize", "level": 1}]
})",
             graft::pass<graft::passes::fuse_block_products>("fuse-block-products"))
