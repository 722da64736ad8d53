// A request is the pass's name and the graph. The reply says for each constant of the new graph
// which of the old it is, so that only the new ones travel back, and the others stay shared.
#include "isolation/pass.hpp"

#include "context/plugin_ops.hpp"
#include "isolation/worker.hpp"
#include "pipeline/evaluator.hpp"
#include "pipeline/passes.hpp"

namespace graft::host {

std::optional<Graph> run_pass_in_worker(const Compilation& compilation, const Extension& pass,
                                        const Graph& graph) {
  Parts request{part_of(pass.name())};
  append_graph(request, graph);
  WorkerProcess worker(compilation.context);
  Parts reply = call_isolated(worker, compilation.context, kPassService, request,
                              GRAFT_BUILD_TIMEOUT, compilation.cancellation);
  if (reply.empty()) return std::nullopt;

  RecordReader record(reply[0].bytes());
  for (size_t i = 1; i < reply.size(); ++i) {
    if (const uint64_t origin = record.number(); origin > 0 && origin < request.size())
      reply[i] = request[origin];
  }
  return read_graph(std::span(reply).subspan(1), graph);
}

Parts pass_service(const PassContext& context, const Parts& request) {
  const Compilation compilation{context, {}, {}, context.error_policy()};
  Graph graph = read_graph(std::span(request).subspan(1), Graph(plugin_ops(context)));
  graph.set_evaluator(reference_evaluator(compilation));
  const uint64_t edit_count = graph.edit_count();
  call_pass(compilation, context.registry->get(Kind::pass, as_text(request[0].bytes())), graph);
  if (graph.edit_count() == edit_count) return {};

  std::map<const std::byte*, size_t> origins;
  for (size_t i = 1; i < request.size(); ++i) {
    if (!request[i].bytes().empty()) origins[request[i].bytes().data()] = i;
  }
  Parts reply;
  append_graph(reply, graph);
  RecordWriter record;
  for (Constant& part : reply) {
    const auto origin = origins.find(part.bytes().data());
    record.add(origin == origins.end() ? 0 : origin->second);
    if (origin != origins.end()) part = {};
  }
  reply.insert(reply.begin(), record.part());
  return reply;
}

}  // namespace graft::host
