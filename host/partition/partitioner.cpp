#include "partition/partitioner.hpp"

#include "graph/derive.hpp"
#include "graph/expand.hpp"
#include "partition/selection.hpp"

namespace graft::host {
namespace {

// No backend has to compute a tensor without elements, or one that nothing needs.
void remove_needless_work(Graph& graph) {
  for (const graft_node node : Nodes(graph.nodes())) {
    for (const graft_value output : std::vector(graph.node(node).outputs)) {
      if (graph.node(node).is_removed) break;
      const Type type = graph.type(output);
      if (type.byte_size() == 0 && graph.value(output).is_used())
        graph.replace(output, graph.add_constant(type, Constant::copy_of({})));
    }
  }
  graph.remove_dead_nodes();
  graph.release_unused_constants();
}

class Partitioner {
 public:
  Partitioner(Compilation& compilation, const Graph& graph)
      : compilation_(compilation),
        graph_(graph),
        left_(graph.nodes()),
        is_taken_(graph.node_id_limit()) {}

  void offer_rest_to(const Backend& backend) {
    if (left_.empty()) return;
    const Nodes offered = left_;
    Claims claims = claim_and_compile(backend);
    std::erase_if(left_, [&](graft_node node) { return is_taken_[node]; });
    if (backend.name() == kReferenceBackend &&
        compilation_.target.backends.front() != backend.name())
      report_fallback(offered);
    record_reasons(backend, claims);
  }

  Program finish(const std::vector<ImportedInput>& inputs) && {
    if (!left_.empty()) {
      throw unsupported(compilation_.context.get<bool>("fallback") ? "" : "with fallback off, ",
                        "no backend takes ", counted(left_.size(), "node"), ':', list_by_op(left_));
    }
    for (const ImportedInput& input : inputs) {
      const bool is_bound = input.bound_value.has_value();
      if (is_bound) program_.tensors.push_back({input.type, input.bound_value});
      program_.inputs.push_back({input.name,
                                 is_bound ? program_.tensors.size() - 1 : tensor_of(input.value),
                                 input.has_default, is_bound});
    }
    for (size_t i = 0; i < graph_.outputs().size(); ++i)
      program_.outputs.push_back({graph_.output_names()[i], tensor_of(graph_.outputs()[i])});
    const Clusters clusters(graph_, settled_);
    for (const graft_node cluster : clusters.in_order())
      program_.partitions.push_back(std::move(compiled_.at(cluster)));
    return std::move(program_);
  }

 private:
  Claims claim_and_compile(const Backend& backend) {
    Selection selection;
    try {
      selection = select_nodes(backend, graph_, left_, settled_);
    } catch (const Error& error) {
      report_codegen_failure(compilation_, backend.codegen(), error);
      for (const graft_node node : left_) selection.claims.reasons[node] = error.what();
    }
    for (const Nodes& nodes : selection.partitions) {
      try {
        compile(backend, nodes, selection.needs_expansion);
        compilation_.policy.succeeded(backend.codegen().plugin_name());
      } catch (const Error& error) {
        if (error.code() != GRAFT_UNSUPPORTED)
          report_codegen_failure(compilation_, backend.codegen(), error);
        for (const graft_node node : nodes) selection.claims.reasons[node] = error.what();
      }
    }
    return std::move(selection.claims);
  }

  void compile(const Backend& backend, const Nodes& nodes,
               const std::vector<bool>& needs_expansion) {
    Subgraph part = extract(graph_, nodes);
    const Nodes copies = part.graph.nodes();  // In the order of `nodes`.
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (needs_expansion[nodes[i]]) expand(part.graph, copies[i]);
    }
    Partition partition = backend.compile(part.graph);
    for (const graft_value input : part.inputs) partition.inputs.push_back(tensor_of(input));
    for (const graft_value output : part.outputs) partition.outputs.push_back(tensor_of(output));
    compiled_.emplace(nodes.front(), std::move(partition));
    settled_.push_back(nodes);
    for (const graft_node node : nodes) is_taken_[node] = true;
  }

  TensorId tensor_of(graft_value value) {
    const auto [entry, is_new] = tensors_.try_emplace(value, program_.tensors.size());
    if (is_new) program_.tensors.push_back({graph_.type(value), graph_.value(value).constant});
    return entry->second;
  }

  void record_reasons(const Backend& backend, const Claims& claims) {
    std::vector<Declined>& declined = compilation_.report.declined;
    std::map<std::pair<std::string_view, std::string>, size_t> index_of;
    for (const graft_node node : left_) {
      const NodeData& data = graph_.node(node);
      const auto [entry, is_new] =
          index_of.try_emplace({data.op(), claims.reason_for(node)}, declined.size());
      if (is_new) {
        declined.push_back({backend.name(), std::string(data.op()), entry->first.second,
                            data.sources().empty() ? "" : data.sources().front()});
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
  const Graph& graph_;
  Nodes left_;
  std::vector<bool> is_taken_;
  std::vector<Nodes> settled_;
  std::unordered_map<graft_node, Partition> compiled_;  // By the partition's first node.
  std::unordered_map<graft_node, std::vector<size_t>> declined_as_;  // Into the report.
  std::unordered_map<graft_value, TensorId> tensors_;
  Program program_;
};

}  // namespace

Program build_program(Compilation& compilation, const std::list<Backend>& backends,
                      ImportedModel model) {
  remove_needless_work(model.graph);
  Partitioner partitioner(compilation, model.graph);
  for (const Backend& backend : backends) partitioner.offer_rest_to(backend);
  return std::move(partitioner).finish(model.inputs);
}

}  // namespace graft::host
