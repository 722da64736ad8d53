// A codegen in a worker process.
#pragma once

#include "partition/codegen.hpp"
#include "worker/process.hpp"

namespace graft::host {

// Like `load_codegen`. After a failure, the next call meets a new process and a new instance.
std::unique_ptr<Codegen> isolate_codegen(const Compilation& compilation, const Extension& codegen);

// Throws unless the runtime loads, and if it has to run here, unless it and its device can.
void probe_in_worker(const Compilation& compilation, const Extension& runtime, bool runs_here);

inline constexpr std::string_view kCodegenService = "codegen";
Service codegen_service();

}  // namespace graft::host
