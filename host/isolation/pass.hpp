// A pass in a worker process.
#pragma once

#include "pipeline/compilation.hpp"
#include "worker/process.hpp"

namespace graft::host {

// The graph that the pass leaves, or nothing if it made no edit.
std::optional<Graph> run_pass_in_worker(const Compilation& compilation, const Extension& pass,
                                        const Graph& graph);

inline constexpr std::string_view kPassService = "pass";
Parts pass_service(const PassContext& context, const Parts& request);

}  // namespace graft::host
