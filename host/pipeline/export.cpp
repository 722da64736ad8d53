#include "pipeline/export.hpp"

#include "artifact/format.hpp"
#include "graph/derive.hpp"
#include "graph/expand.hpp"
#include "graph/syntax.hpp"
#include "partition/assignment.hpp"
#include "partition/partitioner.hpp"

namespace graft::host {
namespace {

// For a codegen that takes a graph, and so nothing that the host would have to do.
Files export_graph(const Backend& backend, Graph graph, std::string_view name) {
  remove_needless_work(graph);
  give_each_output_a_node(graph);
  const auto is_hosts = [&](graft_node node) { return is_control_flow(graph.node(node)); };
  if (graph.is_symbolic() || std::ranges::any_of(graph.nodes(), is_hosts))
    throw unsupported("it exports no open dimensions and no control flow; try --shape");
  const Selection selection = select_nodes(backend, graph, graph.nodes(), {});
  for (const graft_node node : Nodes(graph.nodes())) {
    if (!selection.claims.is_claimed[node]) throw unsupported("it leaves ", graph.label(node));
    if (selection.needs_expansion[node]) expand(graph, node);
  }
  return backend.compile(graph, name).sections;
}

// Leaves only the first that takes any node.
void choose_exporter(std::list<Backend>& backends, const Graph& graph) {
  for (const auto& [backend, selection] : assign_nodes(backends, graph)) {
    if (selection.partitions.empty()) continue;
    if ((*backend)->exports() == Exports::nothing) {
      throw unsupported(graph.label(selection.partitions[0][0]),
                        " cannot be exported: it goes to the backend '", backend->name(),
                        "', which exports no library");
    }
    while (&backends.front() != backend) backends.pop_front();
    break;
  }
  backends.remove_if([](const Backend& one) { return one->exports() == Exports::nothing; });
  if (backends.empty()) throw unsupported("none of the target's backends exports a library");
  backends.erase(std::next(backends.begin()), backends.end());
}

}  // namespace

void check_library_name(std::string_view name) {
  // A leading '_' is reserved in C.
  if (word_or_quoted(name) != name || name.front() == '_') {
    throw usage_error("the library's name '", name,
                      "' has to be a letter followed by letters, digits and '_'");
  }
}

std::pair<Program, Files> export_model(Compilation& compilation, ImportedModel model) {
  std::list<Backend> backends = open_backends(compilation, nullptr);
  choose_exporter(backends, model.graph);
  const Backend& backend = backends.front();
  const bool links = backend->exports() == Exports::programs;
  compilation.context.settings.config["fallback"] = false;
  compilation.runs_here = false;
  compilation.may_defer = links && !compilation.verifies && !compilation.isolates;
  Program program = build_program(compilation, backends, model);
  try {
    const auto& name = compilation.context.get<std::string>("export.name");
    Files files = links ? backend->link(artifact_bytes(program))
                        : export_graph(backend, std::move(model.graph), name);
    for (const Section& file : files) {
      if (file.name.empty() || file.name.starts_with('.') ||
          file.name.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
        throw internal_error("'", file.name, "' is no plain name for a file");
    }
    return {std::move(program), std::move(files)};
  } catch (const Error& error) {
    throw backend.codegen().blame(error);
  }
}

}  // namespace graft::host
