#include "import/bodies.hpp"

#include "graft/cxx/text.hpp"
#include "graft/embed/compile.h"
#include "graph/limits.hpp"

namespace graft::host {
namespace {

constexpr Bounds kAnySize{0, GRAFT_DEFAULT_MAX_DIMENSION};
constexpr graft_extent kUnknown = INT64_MIN;

graft_attribute extents_attribute(std::string_view name, const Extents& extents) {
  return {borrow(name), GRAFT_ATTRIBUTE_EXTENTS, static_cast<uint32_t>(extents.size()),
          extents.data()};
}

}  // namespace

void BodyBuilder::begin() {
  if (open_.size() == kMaxBodyDepth)
    throw unsupported("bodies nest past the limit of ", kMaxBodyDepth);
  open_.push_back({Mark(graph_)});
}

BodyBuilder::Open& BodyBuilder::innermost() {
  if (open_.empty()) throw usage_error("no body has been begun");
  return open_.back();
}

graft_value BodyBuilder::add_parameter(graft_value like, uint64_t varying_axes) {
  Open& body = innermost();
  Type type = graph_.type(like);
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    if (((varying_axes >> axis) & 1) == 0) continue;
    type.shape[axis] =
        body.own_symbols.emplace_back(graph_.extents().fresh_symbol("state", kAnySize));
  }
  // The name only has to differ from those of the model's inputs.
  const graft_value value = graph_.add_input(concat('\0', parameters_.size()), std::move(type));
  parameters_.push_back(value);
  return body.parameters.emplace_back(value);
}

uint32_t BodyBuilder::end(std::span<const graft_value> results) {
  const auto& [mark, parameters, parameter_symbols] = innermost();
  Subgraph part = extract_body(graph_, mark, parameters, results);
  Body body{.captures = {part.inputs.begin() + std::ssize(parameters), part.inputs.end()},
            .own_symbols = parameter_symbols};
  for (const Measure& measure : part.graph.measures()) body.own_symbols.push_back(measure.symbol);
  // The values of the symbols around a body come in as its last inputs.
  for (const graft_extent symbol : Extents(part.graph.symbols())) {
    if (std::ranges::count(body.own_symbols, symbol) > 0) continue;
    const std::string name = concat("input_", part.graph.inputs().size());
    part.graph.measure({symbol, part.graph.add_input(name, {DType::i64, {}})});
    body.inherited_symbols.push_back(symbol);
  }
  body.graph = std::make_shared<const Graph>(std::move(part.graph));

  graph_.truncate_conditions(mark.conditions);
  graph_.truncate_measures(mark.measures);
  open_.pop_back();
  bodies_.push_back(std::move(body));
  return static_cast<uint32_t>(bodies_.size() - 1);
}

// The extent that all ways to a result agree on, if it means something outside the bodies.
graft_extent BodyBuilder::extent_of_result(const std::vector<const Body*>& bodies,
                                           const std::vector<graft_value>& operands, size_t result,
                                           size_t axis) const {
  const Graph& first = *bodies.front()->graph;
  const graft_extent extent = first.type(first.outputs()[result]).shape[axis];
  const Graph& second = *bodies.back()->graph;
  const bool is_loop = bodies.size() == 1;
  if (is_loop ? result + 1 >= operands.size() : result >= second.outputs().size()) return extent;
  const Extents& other = is_loop ? graph_.type(operands[result + 1]).shape
                                 : second.type(second.outputs()[result]).shape;
  // A symbol that is a body's own occurs nowhere else, so it cannot be agreed on.
  return axis < other.size() && other[axis] == extent ? extent : kUnknown;
}

graft_node BodyBuilder::add_control(std::string_view op, std::vector<graft_value> operands,
                                    std::span<const uint32_t> ids, std::string_view source) {
  std::vector<const Body*> bodies;
  Bodies graphs;
  for (const uint32_t id : ids) {
    if (id >= bodies_.size()) throw usage_error(id, " is no body of this import");
    graphs.push_back(bodies.emplace_back(&bodies_[id])->graph);
  }
  if (bodies.empty()) throw usage_error(op, " needs a body");

  Extents shapes;
  std::vector<Measure> measures;  // With the index of a result in the place of a value.
  const Graph& first = *graphs.front();
  const size_t skipped = bodies.size() == 1 ? 1 : 0;  // A loop's condition is no result.
  for (size_t i = skipped; i < first.outputs().size(); ++i) {
    for (size_t axis = 0; axis < first.type(first.outputs()[i]).shape.size(); ++axis) {
      if (shapes.emplace_back(extent_of_result(bodies, operands, i, axis)) != kUnknown) continue;
      shapes.back() = graph_.extents().fresh_symbol(op, kAnySize);
      measures.push_back(
          {shapes.back(), static_cast<graft_value>(i - skipped), static_cast<int64_t>(axis)});
    }
  }

  for (const Body* body : bodies) {
    operands.insert(operands.end(), body->captures.begin(), body->captures.end());
    for (const graft_extent symbol : body->inherited_symbols) {
      const Extents value{symbol};
      const graft_node node =
          graph_.add_node("extent", {}, {{extents_attribute("value", value)}}, source);
      operands.push_back(graph_.node(node).outputs.front());
    }
  }
  const graft_node node = graph_.add_node(op, operands, {{extents_attribute("shapes", shapes)}},
                                          source, std::move(graphs));
  for (const auto& [symbol, result, axis] : measures)
    graph_.measure({symbol, graph_.node(node).outputs[result], axis});
  return node;
}

void BodyBuilder::clean_up() {
  if (!open_.empty()) throw invalid_input("a body was begun and never ended");
  if (parameters_.empty()) return;
  graph_.remove_dead_nodes();
  for (const graft_value parameter : parameters_) graph_.remove_input(parameter);
}

}  // namespace graft::host
