// Tensors between partitions are row-major, and both the library and generated kernels keep images
// channels-last. So where an image crosses from one to the other, each side gets a transpose, which
// for it is only a view, and the image crosses as it is.
#include <algorithm>
#include <unordered_set>

#include "clml/codegen/cover.hpp"
#include "clml/loader.hpp"
#include "graft/pass.hpp"

namespace graft::clml {
namespace {

// Whether either side would write its result channels-last, as it does all that follows a window.
bool yields_image(Node node, const std::unordered_set<Value>& images) {
  const Value result = node.output();
  if (result.rank() != 4 || !is_static(result.shape())) return false;
  if (node.is("conv") || node.is("conv_transpose") || node.is("pool")) return true;
  return !node.is("transpose") && !node.is("reshape") && !node.is("matmul") &&
         std::ranges::any_of(node.inputs(), [&](Value input) { return images.contains(input); });
}

bool is_control_flow(Node node) { return node.is("if") || node.is("loop"); }

void hand_over(Graph& graph, Value image, const std::vector<Node>& readers, bool leaves_library) {
  const Node there = graph.add_node("transpose", {image}, {{"perm", Dims{0, 2, 3, 1}}});
  const Node back = graph.add_node("transpose", {there.output()}, {{"perm", Dims{0, 3, 1, 2}}});
  graph.set_metadata(leaves_library ? back : there, kOutsideNote, "true");
  for (const Node reader : readers) {
    for (uint32_t i = 0; i < reader.input_count(); ++i) {
      if (reader.input(i) == image) graph.set_input(reader, i, back.output());
    }
  }
}

void share_layouts(Graph& graph, const Context& context) {
  const graft_clml_library library = library_to_compile_for(context);
  if (!library.takes_strides) return;
  std::vector<Node> nodes;
  for (const Node node : graph.nodes()) {
    const auto is_fixed = [](Value value) { return !value || is_static(value.shape()); };
    if (std::ranges::all_of(node.inputs(), is_fixed) &&
        std::ranges::all_of(node.outputs(), is_fixed))
      nodes.push_back(node);
  }
  // A wrong guess costs two views.
  std::unordered_set<Node> offloaded;
  cover(nodes, {operator_types_of(library), INT64_MAX, context.opt_level()},
        [&](Node, const Verdict& verdict) {
          if (verdict.row)
            std::ranges::copy(verdict.chain.nodes(), std::inserter(offloaded, offloaded.end()));
          return verdict.row != nullptr;
        });

  std::unordered_set<Value> images;
  std::vector<std::pair<Value, std::vector<Node>>> crossings;
  for (const Node node : nodes) {
    if (is_control_flow(node) || !yields_image(node, images)) continue;
    const Value image = *images.insert(node.output()).first;
    if (image.dtype() != DType::f32 || image.dim(1) <= 1 || image.dim(2) * image.dim(3) <= 1 ||
        image.dim(0) == 0)
      continue;
    std::vector<Node> readers = image.users();
    std::erase_if(readers, [&](Node reader) {
      return is_control_flow(reader) || offloaded.contains(reader) == offloaded.contains(node);
    });
    if (!readers.empty()) crossings.emplace_back(image, readers);
  }
  for (const auto& [image, readers] : crossings)
    hand_over(graph, image, readers, offloaded.contains(image.producer()));
}

}  // namespace
}  // namespace graft::clml

GRAFT_PLUGIN(R"({
  "name": "share-layouts", "version": "0.1.0", "abi": [1, 1], "op_set": 1,
  "symbolic_extents": true,
  "description": "Lets images cross between clml and its neighbours without a change of layout",
  "provides": [{"kind": "pass", "name": "share-layouts", "phase": "cleanup", "level": 2,
                "backends": ["clml"], "after": ["mark-exact-convolutions", "widen-half-floats"]}]
})",
             graft::pass<graft::clml::share_layouts>("share-layouts"))
