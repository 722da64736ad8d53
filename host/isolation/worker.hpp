// Under `isolate`, plugins work in processes of their own, where a crash or a hang is one more
// failure. No two plugins share one, so none is blamed for what another has damaged.
#pragma once

#include "graph/graph.hpp"
#include "worker/process.hpp"

namespace graft::host {

// A plugin that is part of the program exists in no other process.
inline bool is_isolated(const PassContext& context, const Plugin& plugin) {
  return context.get<bool>("isolate") && !plugin.path().empty();
}

// Within `isolate.seconds`, or else it throws `timeout`.
Parts call_isolated(WorkerProcess& worker, const PassContext& context, std::string_view service,
                    Parts request, graft_code timeout, graft_cancellation cancellation);

// A message's last parts are its graph.
void append_graph(Parts& parts, const Graph& graph);
Graph read_graph(std::span<const Constant> parts, const Graph& relative);

// Like `check_tables`.
void check_tables_in_worker(const PassContext& context, const Plugin& plugin);
inline constexpr std::string_view kLoadService = "load";
Parts load_service(const PassContext& context, const Parts& request);

}  // namespace graft::host
