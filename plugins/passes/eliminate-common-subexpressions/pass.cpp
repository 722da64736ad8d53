// Keeps one of each set of nodes that apply the same op to the same values.
#include <unordered_map>

#include "graft/cxx/pattern.hpp"
#include "graft/pass.hpp"

namespace graft::passes {
namespace {

// Exporters repeat scalars and short vectors. Weights seldom repeat, and cost too much to compare.
constexpr size_t kLargestMergedConstant = 4096;

// Bits are compared and not numbers, since 0 and -0 differ in effect.
void append_bytes(std::string& key, const void* data, size_t size) {
  key += concat(size, ':');
  key += std::string_view(static_cast<const char*>(data), size);
}

std::string key_of_constant(Value constant) {
  std::string key = concat(constant.dtype(), constant.dims());
  append_bytes(key, constant.bytes().data(), constant.bytes().size());
  return key;
}

std::string key_of_node(Node node) {
  std::string key = node.op();
  std::vector<graft_value> inputs;
  for (const Value input : node.inputs()) inputs.push_back(input.id());
  if (pattern::is_commutative(key)) std::ranges::sort(inputs);
  key += concat(inputs);
  for (const Attribute& attribute : node.attributes()) {
    const graft_attribute raw = attribute.to_c();
    append_bytes(key, raw.data,
                 raw.count * (raw.kind == GRAFT_ATTRIBUTE_STRING ? 1 : sizeof(int64_t)));
  }
  return key;
}

void merge_small_constants(Graph& graph) {
  std::unordered_map<std::string, Value> first;
  for (const Node node : graph.nodes()) {
    for (const Value input : node.inputs()) {
      if (input.is_constant() && input.bytes().size() <= kLargestMergedConstant)
        graph.replace(input, first.try_emplace(key_of_constant(input), input).first->second);
    }
  }
}

void eliminate_common_subexpressions(Graph& graph, const Context& /*context*/) {
  merge_small_constants(graph);
  std::unordered_map<std::string, Node> first;
  for (const Node node : graph.nodes()) {
    const auto [twin, is_new] = first.try_emplace(key_of_node(node), node);
    // A removed node has no outputs, so this ends as soon as the last used one is replaced.
    for (size_t i = 0; !is_new && node.output(i); ++i)
      graph.replace(node.output(i), twin->second.output(i));
  }
}

}  // namespace
}  // namespace graft::passes

GRAFT_PLUGIN(
    R"({
  "name": "eliminate-common-subexpressions", "version": "0.1.0", "abi": [1, 1], "op_set": 1,
  "symbolic_extents": true,
  "description": "Merges nodes that compute the same value",
  "provides": [{"kind": "pass", "name": "eliminate-common-subexpressions",
                "phase": "canonicalize", "level": 1,
                "after": ["eliminate-dead-code"]}]
})",
    graft::pass<graft::passes::eliminate_common_subexpressions>("eliminate-common-subexpressions"))
