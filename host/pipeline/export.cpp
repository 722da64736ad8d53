#include "pipeline/export.hpp"

#include "graph/derive.hpp"
#include "graph/expand.hpp"
#include "partition/assignment.hpp"
#include "partition/partitioner.hpp"

namespace graft::host {
namespace {

void refuse_what_needs_the_host(const Graph& graph) {
  constexpr std::string_view kRule = "an exported library has fixed shapes, but ";
  for (const graft_value input : graph.inputs()) {
    if (graph.type(input).is_static()) continue;
    throw unsupported(kRule, "the input '", graph.value(input).name, "' is ",
                      graph.extents().to_text(graph.type(input)), "; fix it with --shape");
  }
  for (const graft_node node : graph.nodes()) {
    if (is_control_flow(graph.node(node)))
      throw unsupported(graph.label(node), " cannot be exported: the host runs control flow");
    if (graph.is_symbolic(node))
      throw unsupported(kRule, "those of ", graph.label(node), " depend on the data");
  }
  if (!graph.measures().empty()) throw unsupported(kRule, "the model reads a size from its data");
}

// Returns the assignment of a backend that exports and takes every node.
const Assignment& sole_assignment(const Graph& graph, const std::vector<Assignment>& assignments) {
  const Assignment* chosen = nullptr;
  for (const Assignment& assignment : assignments) {
    if (assignment.selection.partitions.empty()) continue;
    const Backend& backend = *assignment.backend;
    if (!chosen && backend.can_export()) {
      chosen = &assignment;
      continue;
    }
    const Nodes& nodes = assignment.selection.partitions.front();
    throw unsupported(
        "the partition of ", counted(nodes.size(), "node"), " that starts at ",
        graph.label(nodes.front()), " cannot be exported: it goes to the backend '", backend.name(),
        chosen ? concat("', since '", chosen->backend->name(),
                        "' leaves it: ", chosen->selection.claims.reason_for(nodes.front()))
               : "', which exports no library");
  }
  for (const graft_node node : graph.nodes()) {
    if (chosen && chosen->selection.claims.is_claimed[node]) continue;
    throw unsupported("no backend takes ", graph.label(node),
                      chosen ? ": " + chosen->selection.claims.reason_for(node) : "");
  }
  if (!chosen) throw unsupported("the model has no output to export");
  return *chosen;
}

}  // namespace

void check_library_name(std::string_view name) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const auto may_follow = [&](char c) {
    return is_letter(c) || (c >= '0' && c <= '9') || c == '_';
  };
  if (name.empty() || !is_letter(name.front()) || !std::ranges::all_of(name, may_follow)) {
    throw usage_error("the library's name '", name,
                      "' has to be a letter followed by letters, digits and '_'");
  }
}

Partition export_model(const Compilation& compilation, const std::list<Backend>& backends,
                       ImportedModel model, std::string_view name) {
  Graph& graph = model.graph;
  graph.remove_dead_nodes();
  refuse_what_needs_the_host(graph);
  remove_needless_work(graph);
  give_each_output_a_node(graph);  // No executor will copy them.

  const std::vector<Assignment> assignments = assign_nodes(backends, graph);
  const auto& [backend, selection] = sole_assignment(graph, assignments);
  for (const graft_node node : Nodes(graph.nodes())) {
    if (selection.needs_expansion[node]) expand(graph, node);
  }
  for (const ImportedInput& input : model.inputs) {
    if (!input.bound_value) continue;
    compilation.context.log.write(
        GRAFT_LOG_NOTICE, concat("the input '", input.name,
                                 "' decides a shape, so the library has its value built in"));
  }
  try {
    Partition library = backend->compile(graph, name);
    for (const Section& file : library.sections) {
      if (file.name.empty() || file.name.starts_with('.') ||
          file.name.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
        throw internal_error("'", file.name, "' is no plain name for a file");
    }
    return library;
  } catch (const Error& error) {
    throw backend->codegen().blame(error);
  }
}

}  // namespace graft::host
