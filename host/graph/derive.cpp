#include "graph/derive.hpp"

#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace graft::host {
namespace {

// Builds a graph from pieces of another. Constants come along when they are first read.
class Copier {
 public:
  explicit Copier(const Graph& from) : from_(from), own_(Graph::sibling_of(from)), to_(own_) {}
  // Adds to a graph that there is already.
  Copier(const Graph& from, Graph& to) : from_(from), to_(to) {}

  void identify(graft_value id, graft_value copy) { copies_[id] = copy; }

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

  void add_measure(Measure measure) {
    measure.value = copy_of(measure.value);
    to_.measure(measure);
  }

  void add_condition(const Condition& condition) { to_.require(condition); }

  Graph finish() { return std::move(own_); }

  graft_value copy_of(graft_value id) {
    if (const auto known = copies_.find(id); known != copies_.end()) return known->second;
    const ValueData& value = from_.value(id);
    if (!value.constant) throw internal_error("nodes to copy are out of order");
    return copies_[id] = to_.add_constant(value.type, *value.constant);
  }

 private:
  const Graph& from_;
  Graph own_;
  Graph& to_;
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
  // The start of an empty slice means nothing, and may have become negative.
  const bool has_no_start =
      operation.name() == "slice" &&
      std::ranges::any_of(operation.get_ints("shape"), [&](graft_extent extent) {
        return extents.substitute(extent, values) == 0;
      });
  for (size_t i = 0; i < attributes.size(); ++i) {
    if (attributes[i].kind != GRAFT_ATTRIBUTE_EXTENTS) continue;
    for (const graft_extent extent : operation.get_ints(view(attributes[i].name)))
      bound[i].push_back(has_no_start && view(attributes[i].name) == "starts"
                             ? 0
                             : extents.substitute(extent, values));
    attributes[i].data = bound[i].data();
  }
  return std::make_shared<const Operation>(operation.schema(), attributes, 0, operation.bodies());
}

std::vector<graft_node> nodes_needed_for(const Graph& graph, std::span<const graft_value> values,
                                         graft_node first) {
  std::vector<graft_node> roots;
  for (const graft_value id : values) roots.push_back(graph.value(id).producer);
  return nodes_behind(graph, roots, first);
}

}  // namespace

Subgraph extract(const Graph& graph, std::span<const graft_node> nodes, bool constants_are_inputs) {
  const std::unordered_set<graft_node> inside(nodes.begin(), nodes.end());
  const auto is_outside = [&](graft_node id) { return !inside.contains(id); };
  std::unordered_set<graft_value> seen;
  std::vector<graft_value> inputs;
  std::vector<graft_value> outputs;
  for (const graft_node id : nodes) {
    for (const graft_value input : graph.node(id).inputs) {
      const ValueData& value = graph.value(input);
      if ((value.constant ? constants_are_inputs : is_outside(value.producer)) &&
          seen.insert(input).second)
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
  const std::vector<graft_node> nodes = nodes_needed_for(graph, values, GRAFT_NONE);
  std::vector<graft_value> inputs(values.begin(), values.end());
  for (const graft_node id : nodes)
    inputs.insert(inputs.end(), graph.node(id).inputs.begin(), graph.node(id).inputs.end());
  std::erase_if(inputs, [&](graft_value id) { return !graph.value(id).is_input; });
  std::ranges::sort(inputs);  // Into the graph's order.
  inputs.erase(std::unique(inputs.begin(), inputs.end()), inputs.end());
  return assemble(graph, std::move(inputs), nodes, {values.begin(), values.end()});
}

Subgraph extract_body(const Graph& graph, const Mark& since,
                      std::span<const graft_value> parameters,
                      std::span<const graft_value> results) {
  const auto measures = std::span(graph.measures()).subspan(since.measures);
  std::vector<graft_value> needed(results.begin(), results.end());
  for (const Measure& measure : measures) needed.push_back(measure.value);
  const std::vector<graft_node> nodes = nodes_needed_for(graph, needed, since.node);
  for (const graft_node id : nodes)
    needed.insert(needed.end(), graph.node(id).inputs.begin(), graph.node(id).inputs.end());

  std::vector<graft_value> inputs(parameters.begin(), parameters.end());
  std::unordered_set<graft_value> seen(inputs.begin(), inputs.end());
  for (const graft_value id : needed) {
    const ValueData& value = graph.value(id);
    if (!value.constant && value.producer < since.node && seen.insert(id).second)
      inputs.push_back(id);
  }

  Copier copier(graph);
  for (size_t i = 0; i < inputs.size(); ++i)
    copier.add_input(inputs[i], concat("input_", i), graph.type(inputs[i]));
  for (const graft_node id : nodes) copier.add_node(graph.node(id));
  for (const Measure& measure : measures) copier.add_measure(measure);
  for (const Condition& condition : std::span(graph.conditions()).subspan(since.conditions))
    copier.add_condition(condition);
  for (size_t i = 0; i < results.size(); ++i) copier.add_output(concat("output_", i), results[i]);
  return {copier.finish(), std::move(inputs), {results.begin(), results.end()}};
}

Graph cut_graph(const Graph& graph, std::span<const std::string> names,
                std::span<const graft_value> values) {
  // The cone grows by the values that its symbols are measured from.
  std::vector<graft_value> needed(values.begin(), values.end());
  std::vector<Measure> kept;
  Graph part;
  const auto mentions = [&](graft_extent symbol) {
    return std::ranges::count(part.symbols(), symbol) > 0;
  };
  for (size_t count = SIZE_MAX; std::exchange(count, kept.size()) != kept.size();) {
    part = extract_cone(graph, needed).graph;
    for (const Measure& measure : graph.measures()) {
      if (!mentions(measure.symbol) ||
          std::ranges::count(kept, measure.symbol, &Measure::symbol) > 0)
        continue;
      kept.push_back(measure);
      needed.push_back(measure.value);
    }
  }

  const std::vector<graft_value> copies = part.outputs();
  part.clear_outputs();
  for (size_t i = 0; i < names.size(); ++i) part.add_output(names[i], copies[i]);
  for (size_t i = 0; i < kept.size(); ++i)
    part.measure({kept[i].symbol, copies[names.size() + i], kept[i].axis});
  for (const Condition& condition : graph.conditions()) {
    if (std::ranges::all_of(graph.extents().symbols_in(condition.left), mentions) &&
        std::ranges::all_of(graph.extents().symbols_in(condition.right), mentions))
      part.require(condition);
  }
  return part;
}

std::vector<graft_value> inline_graph(Graph& graph, const Graph& part,
                                      std::span<const graft_value> inputs) {
  Copier copier(part, graph);
  for (size_t i = 0; i < inputs.size(); ++i) copier.identify(part.inputs()[i], inputs[i]);
  for (const graft_node id : part.nodes()) copier.add_node(part.node(id));
  std::vector<graft_value> outputs;
  for (const graft_value id : part.outputs()) outputs.push_back(copier.copy_of(id));
  return outputs;
}

void remove_needless_work(Graph& graph) {
  for (const graft_node node : std::vector(graph.nodes())) {
    for (const graft_value output : std::vector(graph.node(node).outputs)) {
      if (graph.node(node).is_removed) break;
      const Type type = graph.type(output);
      if (type.is_static() && type.byte_size() == 0 && graph.value(output).is_used())
        graph.replace(output, graph.add_constant(type, Constant::copy_of({})));
    }
  }
  graph.remove_dead_nodes();
  graph.release_unused_constants();
}

void give_each_output_a_node(Graph& graph) {
  const std::vector<graft_value> outputs = graph.outputs();
  const std::vector<std::string> names = graph.output_names();
  std::unordered_set<graft_value> seen;
  graph.clear_outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    graft_value value = outputs[i];
    if (graph.value(value).producer == GRAFT_NONE || !seen.insert(value).second) {
      const Extents shape = graph.type(value).shape;
      const graft_attribute same_shape{borrow("shape"), GRAFT_ATTRIBUTE_EXTENTS,
                                       static_cast<uint32_t>(shape.size()), shape.data()};
      value = graph.node(graph.add_node("reshape", {&value, 1}, {&same_shape, 1})).outputs.front();
    }
    graph.add_output(names[i], value);
  }
}

void require_fixed(const Graph& cone) {
  if (cone.is_symbolic()) {
    throw unsupported("the value depends on the open dimension '",
                      cone.extents().name_of(cone.symbols().front()), "'");
  }
  for (const graft_node id : cone.nodes()) {
    if (!cone.node(id).operation->bodies().empty())
      throw unsupported("the value depends on ", cone.label(id));
  }
}

Constant evaluate(const Graph& graph, graft_value value) {
  if (const auto& constant = graph.value(value).constant) return *constant;
  const Subgraph cone = extract_cone(graph, {&value, 1});
  if (!cone.inputs.empty())
    throw unsupported("the value depends on input '", graph.value(cone.inputs.front()).name, "'");
  require_fixed(cone.graph);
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
  for (const Measure& measure : graph.measures()) copier.add_measure(measure);
  for (Condition condition : graph.conditions()) {
    for (graft_extent* extent : {&condition.left, &condition.right, &condition.guard})
      *extent = graph.extents().substitute(*extent, values);
    copier.add_condition(condition);
  }
  return copier.finish();
}

}  // namespace graft::host
