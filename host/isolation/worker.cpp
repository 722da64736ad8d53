#include "isolation/worker.hpp"

#include "graph/text.hpp"

namespace graft::host {

Parts call_isolated(WorkerProcess& worker, const PassContext& context, std::string_view service,
                    Parts request, graft_code timeout, graft_cancellation cancellation) {
  worker.set_log(context.log);
  try {
    return worker.call(service, std::move(request),
                       {context.get<double>("isolate.seconds"), timeout}, cancellation);
  } catch (const Error& error) {
    if (error.code() != timeout) throw;
    throw Error(timeout, concat(error.what(), " (the config key isolate.seconds)"));
  }
}

void append_graph(Parts& parts, const Graph& graph) {
  PackedGraph packed = pack_graph(graph);
  parts.push_back(part_of(std::move(packed.text)));
  parts.insert(parts.end(), packed.constants.begin(), packed.constants.end());
}

Graph read_graph(std::span<const Constant> parts, const Graph& relative) {
  if (parts.empty()) throw internal_error("a worker's message lacks its graph");
  return unpack_graph({std::string(as_text(parts[0].bytes())), {parts.begin() + 1, parts.end()}},
                      relative);
}

void check_tables_in_worker(const PassContext& context, const Plugin& plugin) {
  WorkerProcess worker(context);
  call_isolated(worker, context, kLoadService, {part_of(plugin.path())}, GRAFT_BUILD_TIMEOUT, {});
}

Parts load_service(const PassContext& /*context*/, const Parts& request) {
  check_tables(std::make_shared<const Plugin>(fs::path(as_text(request.at(0).bytes()))));
  return {};
}

}  // namespace graft::host
