#include "partition/partitioner.hpp"

#include <set>
#include <utility>

#include "graph/api.hpp"
#include "graph/conditions.hpp"
#include "graph/derive.hpp"
#include "graph/expand.hpp"
#include "partition/selection.hpp"
#include "verification/verifier.hpp"

namespace graft::host {

namespace {

ImportedModel with_conditions(ImportedModel model) {
  remove_needless_work(model.graph);
  for (const auto& conditions :
       {model.conditions, conditions_of_nodes(model.graph), conditions_on_sizes(model.graph)}) {
    for (const Condition& condition : conditions) model.graph.require(condition);
  }
  return model;
}

// Whether the body would give just its new rows for that state, if it got the state without any.
bool only_appends(const Graph& body, size_t state) {
  const graft_value given = body.inputs()[state + 2];
  const ValueData& result = body.value(body.outputs()[state + 1]);
  if (body.value(given).users != Nodes{result.producer} || body.value(given).is_output() ||
      !result.users.empty() || std::ranges::count(body.outputs(), body.outputs()[state + 1]) > 1)
    return false;
  const NodeData& join = body.node(result.producer);
  if (join.op() != "concat" || join.inputs[0] != given || join.operation->get_int("axis") != 0)
    return false;
  const graft_extent rows = body.type(given).shape[0];
  const auto mentions = [&](graft_extent extent) {
    return std::ranges::count(body.extents().symbols_in(extent), rows) > 0;
  };
  return !body.extents().name_of(rows).empty() &&
         std::ranges::none_of(body.nodes(),
                              [&](graft_node id) {
                                return id != result.producer &&
                                       std::ranges::any_of(body.symbols_of(id), mentions);
                              }) &&
         std::ranges::none_of(body.conditions(), [&](const Condition& condition) {
           return mentions(condition.left) || mentions(condition.right);
         });
}

Section find_appended(const Graph& body) {
  std::vector<std::byte> flags(body.outputs().size() - 1);
  for (size_t i = 0; i < flags.size(); ++i) flags[i] = std::byte{only_appends(body, i)};
  return {std::string(kAppendedSection), Constant::copy_of(flags)};
}

// Serves a model, and has one of its kind for each body. A backend takes its share of all of them
// before the next does, so that it can complete its payloads together.
class Partitioner {
 public:
  Partitioner(Compilation& compilation, ImportedModel model)
      : compilation_(compilation),
        model_(with_conditions(std::move(model))),
        graph_(model_.graph),
        left_(graph_.nodes()),
        is_taken_(graph_.node_id_limit()),
        rounds_(rounds_of_nodes(graph_)),
        verifier_(compilation, graph_) {
    take_control_flow();
  }

  void offer_rest_to(const Backend& backend, const Backend* next) {
    std::vector<Partition*> compiled;
    for_each_graph([&](Partitioner& each) {
      each.draft_with(backend, next);
      for (Draft& draft : each.drafts_) compiled.push_back(&draft.partition);
    });
    try {
      std::vector<std::vector<Section>> payloads = backend->finish();
      for (size_t i = 0; i < payloads.size(); ++i)
        compiled.at(i)->sections = std::move(payloads[i]);
    } catch (const Error& error) {
      report_unless_declined(backend, error);
      for_each_graph([&](Partitioner& each) { each.drop_drafts(error); });
    }
    for_each_graph([&](Partitioner& each) { each.settle_drafts(backend); });
  }

  Program finish() && {
    for (Body& body : bodies_) {
      const Program& program = compiled_.at(body.node).bodies.emplace_back(concerning(
          graph_.label(body.node), [&] { return std::move(*body.partitioner).finish(); }));
      if (program_.fallback_notice.empty()) program_.fallback_notice = program.fallback_notice;
    }
    if (!left_.empty()) {
      throw unsupported(compilation_.context.get<bool>("fallback") ? "" : "with fallback off, ",
                        "no backend takes ", counted(left_.size(), "node"), ':', list_by_op(left_));
    }
    for (const ImportedInput& input : model_.inputs) {
      const bool is_bound = input.bound_value.has_value();
      if (is_bound) program_.tensors.push_back({input.type, input.bound_value});
      program_.inputs.push_back({input.name,
                                 is_bound ? program_.tensors.size() - 1 : tensor_of(input.value),
                                 input.has_default, is_bound, axes_of(input.type)});
      program_.tensors[program_.inputs.back().tensor].type = input.type;
    }
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      const graft_value output = graph_.outputs()[i];
      program_.outputs.push_back({.name = graph_.output_names()[i],
                                  .tensor = tensor_of(output),
                                  .axes = axes_of(graph_.type(output))});
    }
    std::map<size_t, Nodes> by_round;
    for (const graft_node cluster : Clusters(graph_, groups_).in_order())
      by_round[rounds_[cluster]].push_back(cluster);
    for (const auto& [round, clusters] : by_round) {
      for (const graft_node cluster : clusters)
        program_.partitions.push_back(std::move(compiled_.at(cluster)));
    }
    write_formulas();
    program_.meanings = model_.meanings;
    return std::move(program_);
  }

 private:
  struct Body {
    graft_node node;
    std::unique_ptr<Partitioner> partitioner;
  };

  // A partition that stands unless its backend fails to finish.
  struct Draft {
    Nodes nodes;
    Partition partition;
    std::vector<graft_value> inputs;
    std::vector<graft_value> outputs;
  };

  // The host runs these nodes itself, and the backends share out their bodies.
  void take_control_flow() {
    for (const graft_node id : left_) {
      const NodeData& node = graph_.node(id);
      if (node.operation->bodies().empty()) continue;
      for (const auto& body : node.operation->bodies()) {
        concerning(graph_.label(id), [&] {
          bodies_.push_back({id, std::make_unique<Partitioner>(compilation_, model_of(*body))});
        });
      }
      Partition partition{.backend = std::string(kHostBackend),
                          .ops = {{std::string(node.op()), 1}}};
      if (node.op() == "loop") partition.sections = {find_appended(*node.operation->bodies()[0])};
      for (const graft_value operand : node.inputs) partition.symbols.push_back(extent_in(operand));
      groups_.push_back({id});
      settle({{id}, std::move(partition), node.inputs, node.outputs});
    }
    std::erase_if(left_, [&](graft_node node) { return is_taken_[node]; });
  }

  // A library's workspace is bounded with these.
  graft_extent extent_in(graft_value value) const {
    const graft_node id = graph_.value(value).producer;
    if (id == GRAFT_NONE || graph_.node(id).op() != "extent") return INT64_MAX;
    return graph_.node(id).operation->get_ints("value").front();
  }

  void for_each_graph(const std::function<void(Partitioner&)>& visit) {
    for (const Body& body : bodies_)
      concerning(graph_.label(body.node), [&] { body.partitioner->for_each_graph(visit); });
    visit(*this);
  }

  void draft_with(const Backend& backend, const Backend* next) {
    claims_ = {std::vector<bool>(graph_.node_id_limit())};
    // A partition cannot use a symbol that is measured from one of its own results.
    std::map<size_t, Nodes> by_round;
    for (const graft_node node : left_) by_round[rounds_[node]].push_back(node);
    for (const auto& [round, nodes] : by_round) claim_and_compile(backend, nodes, next);
  }

  void drop_drafts(const Error& error) {
    groups_.resize(groups_.size() - drafts_.size());
    for (const Draft& draft : std::exchange(drafts_, {})) {
      for (const graft_node node : draft.nodes) claims_.reasons[node] = error.what();
    }
  }

  void settle_drafts(const Backend& backend) {
    for (Draft& draft : std::exchange(drafts_, {})) settle(std::move(draft));
    const Nodes offered = left_;
    std::erase_if(left_, [&](graft_node node) { return is_taken_[node]; });
    if (backend.name() == kReferenceBackend &&
        compilation_.target.backends.front() != backend.name())
      report_fallback(offered);
    record_reasons(backend);
  }

  void report_unless_declined(const Backend& backend, const Error& error) {
    if (error.code() != GRAFT_UNSUPPORTED)
      report_codegen_failure(compilation_, backend.codegen(), error);
  }

  std::vector<Axis> axes_of(const Type& type) const {
    const ExtentTable& extents = graph_.extents();
    std::vector<Axis> axes;
    for (const graft_extent extent : type.shape) {
      Axis& axis =
          axes.emplace_back(Axis{std::string(extents.name_of(extent)), extents.bounds(extent)});
      if (extent < 0 && axis.name.empty()) axis.name = extents.to_text(extent);
      axis.bounds.min = std::max<int64_t>(axis.bounds.min, 0);
    }
    return axes;
  }

  Symbol locate(graft_extent symbol) {
    Symbol located{std::string(graph_.extents().name_of(symbol)), graph_.extents().bounds(symbol)};
    const auto measure = std::ranges::find(graph_.measures(), symbol, &Measure::symbol);
    if (measure != graph_.measures().end())
      return {located.name, located.bounds, tensor_of(measure->value), measure->axis};
    for (const Port& input : program_.inputs) {
      const Extents& shape = program_.tensors[input.tensor].type.shape;
      const auto axis = std::ranges::find(shape, symbol);
      if (axis != shape.end())
        return {located.name, located.bounds, input.tensor, axis - shape.begin()};
    }
    if (located.name.starts_with(GRAFT_RANDOM_SYMBOL))
      return {located.name, located.bounds, 0, Symbol::kDrawn};
    throw unsupported("no input has an axis that is just '", located.name,
                      "', so a run could not tell its value");
  }

  // Turns the program's extents from handles of the graph into references.
  void write_formulas() {
    const detail::GraphRef ref{graph_api(), const_cast<Graph*>(&graph_)};
    for (const graft_extent symbol : graph_.symbols()) program_.symbols.push_back(locate(symbol));
    FormulaWriter writer(
        detail::wrap<Extent>(ref, graph_.symbols().data(), graph_.symbols().size()));
    const auto convert = [&](graft_extent& extent) { extent = writer.add(Extent(ref, extent)); };

    for (Tensor& tensor : program_.tensors) std::ranges::for_each(tensor.type.shape, convert);
    for (Partition& partition : program_.partitions)
      std::ranges::for_each(partition.symbols, convert);
    std::set<std::tuple<graft_extent, graft_relation, graft_extent, graft_extent>> seen;
    for (Condition condition : graph_.conditions()) {
      auto& [left, relation, right, reason, guard] = condition;
      if (!seen.emplace(left, relation, right, guard).second) continue;
      reason += concat(
          ": it needs ", graph_.extents().to_text(left),
          relation == GRAFT_RELATION_EQUAL ? " == " : " <= ", graph_.extents().to_text(right));
      for (graft_extent* extent : {&left, &right, &guard}) convert(*extent);
      program_.conditions.push_back(std::move(condition));
    }
    program_.formulas = writer.formulas();
  }

  void claim_and_compile(const Backend& backend, const Nodes& offered, const Backend* next) {
    Selection selection{{std::vector<bool>(graph_.node_id_limit())}};
    try {
      selection = select_nodes(backend, graph_, offered, groups_, next);
    } catch (const Error& error) {
      report_codegen_failure(compilation_, backend.codegen(), error);
      for (const graft_node node : offered) selection.claims.reasons[node] = error.what();
    }
    for (const Nodes& nodes : selection.partitions) {
      try {
        compile(backend, nodes, selection.needs_expansion);
        compilation_.policy.succeeded(backend.codegen().plugin_name());
      } catch (const Error& error) {
        report_unless_declined(backend, error);
        for (const graft_node node : nodes) selection.claims.reasons[node] = error.what();
      }
    }
    claims_.reasons.merge(selection.claims.reasons);
    for (const graft_node id : offered) claims_.is_claimed[id] = selection.claims.is_claimed[id];
  }

  void compile(const Backend& backend, const Nodes& nodes,
               const std::vector<bool>& needs_expansion) {
    Subgraph part = extract(graph_, nodes);
    const Nodes copies = part.graph.nodes();  // In the order of `nodes`.
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (needs_expansion[nodes[i]]) expand(part.graph, copies[i]);
    }
    Partition partition = backend.compile(part.graph);
    partition.symbols = part.graph.symbols();
    if (compilation_.verifies) verifier_.check(part, partition);
    groups_.push_back(nodes);
    drafts_.push_back({nodes, std::move(partition), part.inputs, part.outputs});
  }

  void settle(Draft draft) {
    auto& [nodes, partition, inputs, outputs] = draft;
    for (const graft_value input : inputs) partition.inputs.push_back(tensor_of(input));
    for (const graft_value output : outputs) partition.outputs.push_back(tensor_of(output));
    compiled_.emplace(nodes.front(), std::move(partition));
    for (const graft_node node : nodes) is_taken_[node] = true;
  }

  TensorId tensor_of(graft_value value) {
    const auto [entry, is_new] = tensors_.try_emplace(value, program_.tensors.size());
    if (is_new) program_.tensors.push_back({graph_.type(value), graph_.value(value).constant});
    return entry->second;
  }

  void record_reasons(const Backend& backend) {
    std::vector<Declined>& declined = compilation_.report.declined;
    std::map<std::pair<std::string_view, std::string>, size_t> index_of;
    for (const graft_node node : left_) {
      const NodeData& data = graph_.node(node);
      const auto [entry, is_new] =
          index_of.try_emplace({data.op(), claims_.reason_for(node)}, declined.size());
      if (is_new) {
        declined.push_back({backend.name(), std::string(data.op()), entry->first.second,
                            data.sources().empty() ? "" : data.sources().front(),
                            claims_.is_claimed[node]});
      }
      ++declined[entry->second].count;
      declined_as_[node].push_back(entry->second);
    }
  }

  void report_fallback(Nodes offered) {
    std::erase_if(offered, [&](graft_node node) { return !is_taken_[node]; });
    if (offered.empty()) return;
    const bool has_reasons = declined_as_.contains(offered.front());
    program_.fallback_notice =
        concat("falling back to the slow 'reference' backend for ", offered.size(), " of ",
               counted(graph_.node_count(), "node"), has_reasons ? ":" + list_by_op(offered) : "");
    compilation_.context.log.write(GRAFT_LOG_WARNING, program_.fallback_notice);
  }

  // A line for each op: how many there are, the first of them, and why each backend left that.
  std::string list_by_op(const Nodes& nodes) {
    std::map<std::string_view, Nodes> by_op;
    for (const graft_node node : nodes) by_op[graph_.node(node).op()].push_back(node);
    std::string text;
    for (const auto& [op, same] : by_op) {
      const Names& sources = graph_.node(same.front()).sources();
      text += concat("\n  ", op, " (", counted(same.size(), "node"),
                     sources.empty()
                         ? ""
                         : concat(same.size() > 1 ? ", such as '" : ", '", sources.front(), "'"),
                     ')');
      for (const size_t index : declined_as_[same.front()]) {
        const Declined& declined = compilation_.report.declined[index];
        text += concat("; ", declined.backend, ": ", declined.reason);
      }
    }
    return text;
  }

  Compilation& compilation_;
  const ImportedModel model_;
  const Graph& graph_;
  Nodes left_;
  std::vector<bool> is_taken_;
  std::vector<size_t> rounds_;
  PartitionVerifier verifier_;
  std::vector<Body> bodies_;
  Claims claims_;  // Those of the backend whose turn it is, as are the drafts.
  std::vector<Draft> drafts_;
  std::vector<Nodes> groups_;  // The nodes of each partition, with those of the drafts last.
  std::unordered_map<graft_node, Partition> compiled_;  // By the partition's first node.
  std::unordered_map<graft_node, std::vector<size_t>> declined_as_;  // Into the report.
  std::unordered_map<graft_value, TensorId> tensors_;
  Program program_;
};

}  // namespace

Program build_program(Compilation& compilation, const std::list<Backend>& backends,
                      ImportedModel model) {
  Partitioner partitioner(compilation, std::move(model));
  for (const Backend& backend : backends)
    partitioner.offer_rest_to(backend, next_after(backends, backend));
  return std::move(partitioner).finish();
}

}  // namespace graft::host
