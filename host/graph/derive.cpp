#include "graph/derive.hpp"

#include <unordered_map>
#include <unordered_set>

namespace graft::host {
namespace {

// Builds a graph from pieces of another. Constants come along when they are first read.
class Copier {
 public:
  explicit Copier(const Graph& from) : from_(from), to_(Graph::sibling_of(from)) {}

  void add_input(graft_value id, std::string name, Type type) {
    copies_[id] = to_.add_input(std::move(name), std::move(type));
  }

  void add_node(const NodeData& node) {
    std::vector<graft_value> inputs;
    inputs.reserve(node.inputs.size());
    for (const graft_value input : node.inputs) inputs.push_back(copy_of(input));
    const std::vector<graft_value>& outputs = to_.node(to_.add_node_like(node, inputs)).outputs;
    for (size_t i = 0; i < outputs.size(); ++i) copies_[node.outputs[i]] = outputs[i];
  }

  void add_output(std::string name, graft_value id) {
    to_.add_output(std::move(name), copy_of(id));
  }

  Graph finish() { return std::move(to_); }

 private:
  graft_value copy_of(graft_value id) {
    if (const auto known = copies_.find(id); known != copies_.end()) return known->second;
    const ValueData& value = from_.value(id);
    if (!value.constant) throw internal_error("nodes to copy are out of order");
    return copies_[id] = to_.add_constant(value.type, *value.constant);
  }

  const Graph& from_;
  Graph to_;
  std::unordered_map<graft_value, graft_value> copies_;
};

// Graph inputs keep their names only if all inputs are such, so that no two names can clash.
Subgraph assemble(const Graph& graph, std::vector<graft_value> inputs,
                  std::span<const graft_node> nodes, std::vector<graft_value> outputs) {
  const bool keeps_names =
      std::ranges::all_of(inputs, [&](graft_value id) { return graph.value(id).is_input; });
  Copier copier(graph);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueData& input = graph.value(inputs[i]);
    copier.add_input(inputs[i], keeps_names ? input.name : concat("input_", i), input.type);
  }
  for (const graft_node id : nodes) copier.add_node(graph.node(id));
  for (size_t i = 0; i < outputs.size(); ++i) copier.add_output(concat("output_", i), outputs[i]);
  return {copier.finish(), std::move(inputs), std::move(outputs)};
}

std::shared_ptr<const Operation> bind_attributes(const Operation& operation, ExtentTable& extents,
                                                 const SymbolValues& values) {
  std::vector<graft_attribute> attributes(operation.attributes().begin(),
                                          operation.attributes().end());
  std::vector<Extents> bound(attributes.size());
  for (size_t i = 0; i < attributes.size(); ++i) {
    if (attributes[i].kind != GRAFT_ATTRIBUTE_EXTENTS) continue;
    for (const graft_extent extent : operation.get_ints(view(attributes[i].name)))
      bound[i].push_back(extents.substitute(extent, values));
    attributes[i].data = bound[i].data();
  }
  return std::make_shared<const Operation>(operation.schema(), attributes, 0);
}

}  // namespace

Subgraph extract(const Graph& graph, std::span<const graft_node> nodes) {
  const std::unordered_set<graft_node> inside(nodes.begin(), nodes.end());
  const auto is_outside = [&](graft_node id) { return !inside.contains(id); };
  std::unordered_set<graft_value> seen;
  std::vector<graft_value> inputs;
  std::vector<graft_value> outputs;
  for (const graft_node id : nodes) {
    for (const graft_value input : graph.node(id).inputs) {
      const ValueData& value = graph.value(input);
      if (!value.constant && is_outside(value.producer) && seen.insert(input).second)
        inputs.push_back(input);
    }
    for (const graft_value output : graph.node(id).outputs) {
      const ValueData& value = graph.value(output);
      if (value.is_output() || std::ranges::any_of(value.users, is_outside))
        outputs.push_back(output);
    }
  }
  return assemble(graph, std::move(inputs), nodes, std::move(outputs));
}

Subgraph extract_cone(const Graph& graph, std::span<const graft_value> values) {
  std::vector<graft_node> roots;
  std::vector<graft_value> inputs;
  for (const graft_value id : values) {
    roots.push_back(graph.value(id).producer);
    if (graph.value(id).is_input) inputs.push_back(id);
  }
  const std::vector<graft_node> nodes = nodes_behind(graph, roots);
  for (const graft_node id : nodes) {
    for (const graft_value input : graph.node(id).inputs) {
      if (graph.value(input).is_input) inputs.push_back(input);
    }
  }
  std::ranges::sort(inputs);  // Into the graph's order.
  inputs.erase(std::unique(inputs.begin(), inputs.end()), inputs.end());
  return assemble(graph, std::move(inputs), nodes, {values.begin(), values.end()});
}

Constant evaluate(const Graph& graph, graft_value value) {
  if (const auto& constant = graph.value(value).constant) return *constant;
  const Subgraph cone = extract_cone(graph, {&value, 1});
  if (!cone.inputs.empty())
    throw unsupported("the value depends on input '", graph.value(cone.inputs.front()).name, "'");
  if (cone.graph.is_symbolic()) throw unsupported("the value depends on an open dimension");
  if (!graph.evaluator()) throw unsupported("no backend is at hand to compute constants");
  return graph.evaluator()(cone.graph).at(0);
}

Graph bind_symbols(const Graph& graph, const SymbolValues& values) {
  Copier copier(graph);
  for (const graft_value id : graph.inputs()) {
    Type type = graph.type(id);
    for (graft_extent& extent : type.shape) extent = graph.extents().substitute(extent, values);
    copier.add_input(id, graph.value(id).name, std::move(type));
  }
  for (const graft_node id : graph.nodes()) {
    try {
      NodeData node = graph.node(id);
      if (graph.is_symbolic(id))
        node.operation = bind_attributes(*node.operation, graph.extents(), values);
      copier.add_node(node);
    } catch (const Error& error) {
      throw Error(error.code(), concat(graph.label(id), ": ", error.what()));
    }
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i)
    copier.add_output(graph.output_names()[i], graph.outputs()[i]);
  return copier.finish();
}

}  // namespace graft::host
