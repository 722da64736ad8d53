#include "graph/graph.hpp"

#include <utility>

#include "graft/cxx/text.hpp"
#include "graph/schema.hpp"

namespace graft::host {
namespace {

const std::shared_ptr<const Provenance>& no_provenance() {
  static const auto none = std::make_shared<const Provenance>();
  return none;
}

NodeData removed(const NodeData& node) {
  return {.operation = node.operation, .provenance = no_provenance(), .is_removed = true};
}

Constant checked_elements(const Type& type, Constant elements) {
  const std::span<const std::byte> bytes = elements.bytes();
  if (bytes.size() != type.byte_size())
    throw invalid_input(bytes.size(), " bytes are no tensor of type ", type.dtype, type.shape);
  const bool is_aligned = reinterpret_cast<uintptr_t>(bytes.data()) % byte_width(type.dtype) == 0;
  return is_aligned && bytes.data() ? std::move(elements) : Constant::copy_of(bytes);
}

}  // namespace

Graph::Graph(PluginOps plugin_ops) {
  state_.extents = std::make_shared<ExtentTable>();
  state_.plugin_ops = std::move(plugin_ops);
}
Graph::Graph(const Graph& other) : graft_graph(), state_(other.state_) {}
Graph::Graph(Graph&& other) noexcept : state_(std::move(other.state_)) {}

Graph& Graph::operator=(Graph other) noexcept {
  state_ = std::move(other.state_);
  forget_summaries();
  return *this;
}

Graph Graph::sibling_of(const Graph& other) {
  Graph graph;
  graph.state_.extents = other.state_.extents;
  graph.state_.evaluator = other.state_.evaluator;
  graph.state_.plugin_ops = other.state_.plugin_ops;
  return graph;
}

const NodeData& Graph::node(graft_node id) const {
  if (id == GRAFT_NONE || id >= state_.nodes.size())
    throw usage_error(id, " is no node of this graph");
  return state_.nodes[id];
}

const ValueData& Graph::value(graft_value id) const {
  if (id == GRAFT_NONE || id >= state_.values.size())
    throw usage_error(id, " is no value of this graph");
  if (state_.values[id].is_removed) throw usage_error("value ", id, " was removed from the graph");
  return state_.values[id];
}

NodeData& Graph::live_node(graft_node id) {
  if (node(id).is_removed) throw usage_error(label(id), " was removed from the graph");
  return state_.nodes[id];
}

bool Graph::is_symbolic() const {
  const auto is_open = [&](graft_value input) { return !type(input).is_static(); };
  return !conditions().empty() || !measures().empty() || std::ranges::any_of(inputs(), is_open) ||
         std::ranges::any_of(nodes(), [&](graft_node id) { return is_symbolic(id); });
}

bool Graph::is_symbolic(graft_node id) const {
  const NodeData& data = node(id);
  const auto is_open = [&](graft_value operand) { return !type(operand).is_static(); };
  const auto has_symbol = [&](const graft_attribute& attribute) {
    return attribute.kind == GRAFT_ATTRIBUTE_EXTENTS &&
           std::ranges::any_of(data.operation->get_ints(view(attribute.name)),
                               [](graft_extent extent) { return extent < 0; });
  };
  return std::ranges::any_of(data.inputs, is_open) || std::ranges::any_of(data.outputs, is_open) ||
         std::ranges::any_of(data.operation->attributes(), has_symbol);
}

Extents Graph::symbols_of(graft_node id) const {
  Extents symbols;
  const auto collect = [&](const Extents& all) {
    for (const graft_extent extent : all) {
      for (const graft_extent symbol : extents().symbols_in(extent)) {
        if (std::ranges::count(symbols, symbol) == 0) symbols.push_back(symbol);
      }
    }
  };
  // Every symbol of a result comes from an operand or an attribute.
  const NodeData& data = node(id);
  for (const graft_value input : data.inputs) collect(type(input).shape);
  for (const graft_attribute& attribute : data.operation->attributes()) {
    if (attribute.kind == GRAFT_ATTRIBUTE_EXTENTS)
      collect(data.operation->get_ints(view(attribute.name)));
  }
  return symbols;
}

const Extents& Graph::symbols() const {
  const std::vector<graft_node>& order = nodes();
  const std::scoped_lock lock(order_mutex_);
  if (symbols_) return *symbols_;
  std::map<std::string_view, graft_extent> by_name;
  const auto collect = [&](const Extents& all) {
    for (const graft_extent extent : all) {
      for (const graft_extent symbol : extents().symbols_in(extent))
        by_name[extents().name_of(symbol)] = symbol;
    }
  };
  for (const graft_value input : inputs()) collect(type(input).shape);
  for (const graft_node id : order) collect(symbols_of(id));
  for (const Condition& condition : conditions())
    collect({condition.left, condition.right, condition.guard});
  for (const Measure& measure : measures()) collect({measure.symbol});
  symbols_.emplace();
  for (const auto& [name, symbol] : by_name) symbols_->push_back(symbol);
  return *symbols_;
}

std::string Graph::label(graft_node id) const {
  const NodeData& data = node(id);
  if (data.sources().empty()) return concat("an unnamed node (", data.op(), ')');
  return concat("node '", data.sources().front(), "' (", data.op(), ')');
}

void Graph::begin_edit() {
  if (is_read_only()) throw usage_error("the graph was lent for reading only");
  ++state_.edit_count;
  forget_summaries();
}

void Graph::forget_summaries() {
  order_.reset();
  symbols_.reset();
}

graft_value Graph::add_value(ValueData data) {
  state_.values.push_back(std::move(data));
  return static_cast<graft_value>(state_.values.size() - 1);
}

graft_extent Graph::add_symbol(std::string_view name, Bounds bounds) {
  begin_edit();
  return extents().symbol(name, bounds);
}

void Graph::require(Condition condition) {
  begin_edit();
  const auto& [left, relation, right, reason, guard] = condition;
  const bool is_equality = relation == GRAFT_RELATION_EQUAL;
  if (!is_equality && relation != GRAFT_RELATION_AT_MOST)
    throw usage_error(relation, " is no relation");
  if (guard == 0 || (is_equality ? left == right : extents().never_exceeds(left, right))) return;
  if (extents().bounds(guard).min > 0 && (extents().always_exceeds(left, right) ||
                                          (is_equality && extents().always_exceeds(right, left)))) {
    throw invalid_input(reason, ": it needs ", extents().to_text(left),
                        is_equality ? " == " : " <= ", extents().to_text(right));
  }
  state_.conditions.push_back(std::move(condition));
}

void Graph::measure(const Measure& measure) {
  begin_edit();
  const auto& [symbol, id, axis] = measure;
  const std::string_view name = extents().name_of(symbol);
  if (name.empty()) throw invalid_input("only a symbol can be measured");
  if (std::ranges::count(measures(), symbol, &Measure::symbol) > 0)
    throw invalid_input("symbol '", name, "' is measured twice");
  const ValueData& data = value(id);
  if (axis == Measure::kElement) {
    if (data.type != Type{DType::i64, {}})
      throw invalid_input("a symbol is measured from one i64, not ", extents().to_text(data.type));
  } else if (data.producer == GRAFT_NONE || node(data.producer).operation->bodies().empty() ||
             axis < 0 || axis >= std::ssize(data.type.shape) || data.type.shape[axis] != symbol) {
    throw invalid_input("symbol '", name, "' is not axis ", axis, " of a result of if or loop");
  }
  state_.values[id].measure_slots.push_back(static_cast<uint32_t>(state_.measures.size()));
  state_.measures.push_back(measure);
}

void Graph::truncate_conditions(size_t count) {
  begin_edit();
  state_.conditions.resize(std::min(count, state_.conditions.size()));
}

void Graph::truncate_measures(size_t count) {
  begin_edit();
  for (; state_.measures.size() > count; state_.measures.pop_back())
    std::erase(state_.values[state_.measures.back().value].measure_slots, measures().size() - 1);
}

graft_value Graph::add_input(std::string name, Type type) {
  begin_edit();
  check_type(type, extents());
  if (!state_.input_names.insert(name).second)
    throw invalid_input("two inputs are named '", name, "'");
  return state_.inputs.emplace_back(
      add_value({.type = std::move(type), .name = std::move(name), .is_input = true}));
}

void Graph::add_output(std::string name, graft_value id) {
  begin_edit();
  static_cast<void>(value(id));
  state_.values[id].output_slots.push_back(static_cast<uint32_t>(state_.outputs.size()));
  state_.outputs.push_back(id);
  state_.output_names.push_back(std::move(name));
}

void Graph::clear_outputs() {
  begin_edit();
  for (const graft_value id : state_.outputs) state_.values[id].output_slots.clear();
  state_.outputs.clear();
  state_.output_names.clear();
}

void Graph::remove_input(graft_value id) {
  begin_edit();
  if (!value(id).is_input || value(id).is_used())
    throw usage_error("value ", id, " is no idle input");
  state_.input_names.erase(value(id).name);
  std::erase(state_.inputs, id);
  state_.values[id] = {.is_removed = true};
}

graft_value Graph::add_constant(Type type, Constant elements) {
  begin_edit();
  check_type(type, extents());
  Constant checked = checked_elements(type, std::move(elements));
  return add_value({.type = std::move(type), .constant = std::move(checked)});
}

void Graph::bind_input(graft_value id, Constant elements) {
  begin_edit();
  if (!value(id).is_input) throw usage_error("value ", id, " is no input");
  ValueData& input = state_.values[id];
  input.constant = checked_elements(input.type, std::move(elements));
  input.is_input = false;
  state_.input_names.erase(std::exchange(input.name, {}));
  std::erase(state_.inputs, id);
}

graft_node Graph::add_node(std::string_view op, std::span<const graft_value> inputs,
                           std::span<const graft_attribute> attributes, std::string_view source,
                           Bodies bodies) {
  const size_t input_rank = inputs.empty() ? 0 : type(inputs.front()).shape.size();
  return insert(std::make_shared<const Operation>(get_schema(*this, op), attributes, input_rank,
                                                  std::move(bodies)),
                inputs,
                source.empty() ? no_provenance()
                               : std::make_shared<const Provenance>(
                                     std::vector{std::string(source)}, Metadata()));
}

graft_node Graph::add_node_like(const NodeData& model, std::span<const graft_value> inputs) {
  return insert(model.operation, inputs, model.provenance);
}

graft_node Graph::insert(std::shared_ptr<const Operation> operation,
                         std::span<const graft_value> inputs,
                         std::shared_ptr<const Provenance> provenance) {
  begin_edit();
  if (state_.node_count >= kMaxNodes)
    throw unsupported("the graph is past the limit of ", kMaxNodes, " nodes");
  std::vector<const Type*> input_types;
  input_types.reserve(inputs.size());
  for (const graft_value input : inputs) input_types.push_back(&type(input));
  std::vector<Type> types = infer_types(*operation, input_types, *this);

  const auto id = static_cast<graft_node>(state_.nodes.size());
  state_.nodes.push_back({.operation = std::move(operation),
                          .provenance = std::move(provenance),
                          .inputs = {inputs.begin(), inputs.end()},
                          .use_slots = std::vector<uint32_t>(inputs.size())});
  ++state_.node_count;
  NodeData& data = state_.nodes.back();
  for (uint32_t i = 0; i < data.inputs.size(); ++i) link(id, i, data.inputs[i]);
  for (Type& type : types)
    data.outputs.push_back(add_value({.type = std::move(type), .producer = id}));
  return id;
}

void Graph::link(graft_node id, uint32_t index, graft_value input) {
  ValueData& read = state_.values[input];
  state_.nodes[id].inputs[index] = input;
  state_.nodes[id].use_slots[index] = static_cast<uint32_t>(read.users.size());
  read.users.push_back(id);
  read.user_inputs.push_back(index);
}

// The last use takes the place of this one, so a value with many readers costs no more.
void Graph::unlink(graft_node id, uint32_t index) {
  ValueData& read = state_.values[state_.nodes[id].inputs[index]];
  const uint32_t slot = state_.nodes[id].use_slots[index];
  read.users[slot] = read.users.back();
  read.user_inputs[slot] = read.user_inputs.back();
  state_.nodes[read.users[slot]].use_slots[read.user_inputs[slot]] = slot;
  read.users.pop_back();
  read.user_inputs.pop_back();
}

void Graph::check_same_type(graft_value old_value, graft_value new_value) const {
  if (type(old_value) == type(new_value)) return;
  throw invalid_input("a value of type ", extents().to_text(type(new_value)),
                      " cannot take the place of one of type ", extents().to_text(type(old_value)));
}

void Graph::replace(graft_value old_value, graft_value new_value) {
  begin_edit();
  check_same_type(old_value, new_value);
  if (old_value == new_value) return;
  ValueData& old_data = state_.values[old_value];
  ValueData& new_data = state_.values[new_value];
  for (size_t i = 0; i < old_data.users.size(); ++i)
    link(old_data.users[i], old_data.user_inputs[i], new_value);
  old_data.users.clear();
  old_data.user_inputs.clear();
  for (const uint32_t slot : std::exchange(old_data.output_slots, {})) {
    state_.outputs[slot] = new_value;
    new_data.output_slots.push_back(slot);
  }
  for (const uint32_t slot : std::exchange(old_data.measure_slots, {})) {
    state_.measures[slot].value = new_value;
    new_data.measure_slots.push_back(slot);
  }
  const graft_node replaced = old_data.producer;
  const graft_node heir = new_data.producer;
  bequeath(remove_if_unused(replaced), replaced, heir);
}

void Graph::set_input(graft_node id, uint32_t index, graft_value new_value) {
  begin_edit();
  const NodeData& data = live_node(id);
  if (index >= data.inputs.size()) throw usage_error(label(id), " has no input ", index);
  check_same_type(data.inputs[index], new_value);
  unlink(id, index);
  link(id, index, new_value);
}

void Graph::discard(graft_node id) {
  begin_edit();
  live_node(id);
  if (!is_unused(id)) throw usage_error(label(id), " cannot be discarded, as its result is used");
  remove_if_unused(id);
}

void Graph::set_bodies(graft_node id, Bodies bodies) {
  begin_edit();
  std::shared_ptr<const Operation>& operation = live_node(id).operation;
  operation = std::make_shared<const Operation>(operation->schema(), operation->attributes(), 0,
                                                std::move(bodies));
}

bool Graph::is_unused(graft_node id) const {
  if (id == GRAFT_NONE || state_.nodes[id].is_removed) return false;
  return std::ranges::none_of(state_.nodes[id].outputs,
                              [&](graft_value output) { return state_.values[output].is_used(); });
}

Graph::Legacy Graph::remove_if_unused(graft_node id) {
  Legacy legacy;
  std::vector<graft_node> pending{id};
  while (!pending.empty()) {
    const graft_node next = pending.back();
    pending.pop_back();
    if (!is_unused(next)) continue;
    NodeData& data = state_.nodes[next];
    for (uint32_t i = 0; i < data.inputs.size(); ++i) {
      unlink(next, i);
      pending.push_back(state_.values[data.inputs[i]].producer);
    }
    for (const graft_value output : data.outputs) state_.values[output] = {.is_removed = true};
    if (data.provenance != no_provenance()) legacy.push_back(data.provenance);
    data = removed(data);
    --state_.node_count;
  }
  return legacy;
}

void Graph::bequeath(const Legacy& legacy, graft_node replaced, graft_node heir) {
  if (legacy.empty() || heir == GRAFT_NONE) return;
  std::vector<std::string> sources;
  Metadata metadata;
  for (auto gone = legacy.rbegin(); gone != legacy.rend(); ++gone) {
    for (const std::string& source : (*gone)->sources()) {
      if (sources.size() < kMaxSources && std::ranges::count(sources, source) == 0)
        sources.push_back(source);
    }
    for (const auto& [key, text] : (*gone)->metadata()) metadata[key] = text;
  }
  const auto merged = std::make_shared<const Provenance>(std::move(sources), std::move(metadata));

  // A node inherits once, which keeps a whole pass linear. Nodes older than the replaced one were
  // not made to stand for it.
  std::vector<graft_node> pending{heir};
  while (!pending.empty()) {
    NodeData& data = state_.nodes[pending.back()];
    pending.pop_back();
    if (data.is_removed || data.has_inherited || !data.sources().empty()) continue;
    data.has_inherited = true;
    Metadata own = data.provenance->metadata();
    data.provenance = merged;
    if (!own.empty()) {
      own.insert(merged->metadata().begin(), merged->metadata().end());
      data.provenance = std::make_shared<const Provenance>(merged->sources(), std::move(own));
    }
    for (const graft_value input : data.inputs) {
      const graft_node producer = state_.values[input].producer;
      if (producer > replaced) pending.push_back(producer);
    }
  }
}

void Graph::set_metadata(graft_node id, std::string_view key, std::string_view text) {
  const NodeData& data = live_node(id);
  Metadata metadata = data.provenance->metadata();
  metadata[std::string(key)] = text;
  if (text.empty()) metadata.erase(std::string(key));
  set_provenance(id, std::make_shared<const Provenance>(data.sources(), std::move(metadata)));
}

void Graph::set_provenance(graft_node id, std::shared_ptr<const Provenance> provenance) {
  begin_edit();
  live_node(id).provenance = std::move(provenance);
}

void Graph::remove_dead_nodes() {
  begin_edit();
  for (graft_node id = 1; id < state_.nodes.size(); ++id) {
    if (is_unused(id)) remove_if_unused(id);
  }
}

void Graph::release_unused_constants() {
  for (ValueData& data : state_.values) {
    if (data.constant && !data.is_used()) data = {.is_removed = true};
  }
}

void Graph::set_evaluator(Evaluator evaluator) { state_.evaluator = std::move(evaluator); }

void Transaction::commit() {
  before_.reset();
  graph_.release_unused_constants();
}

void Transaction::rollback() noexcept {
  if (!before_) return;
  // Handles that were given out meanwhile stay taken.
  const auto restore = [](auto& before, auto& after, const auto& tombstone) {
    if (after.size() <= before.size()) return;
    for (size_t i = 0; i < after.size(); ++i)
      after[i] = i < before.size() ? std::move(before[i]) : tombstone(after[i]);
    before.swap(after);
  };
  restore(before_->nodes, graph_.state_.nodes, removed);
  restore(before_->values, graph_.state_.values,
          [](const ValueData&) { return ValueData{.is_removed = true}; });
  graph_.state_ = std::move(*before_);
  graph_.forget_summaries();
  before_.reset();
}

}  // namespace graft::host
