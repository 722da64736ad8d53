// Runs passes, each in a transaction and under the eyes of the instruments.
#pragma once

#include "context/instruments.hpp"
#include "graph/graph.hpp"
#include "pipeline/compilation.hpp"
#include "pipeline/schedule.hpp"

namespace graft::host {

void run_passes(Compilation& compilation, const std::vector<ScheduledPass>& schedule,
                const std::vector<Instrument*>& instruments, Graph& graph);

// In this process, without a transaction. Throws if it fails or leaves an invalid graph.
void call_pass(const Compilation& compilation, const Extension& pass, Graph& graph);

}  // namespace graft::host
