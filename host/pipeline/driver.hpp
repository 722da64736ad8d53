// The stages from a source to a program, in order.
#pragma once

#include "context/stack.hpp"
#include "import/source.hpp"
#include "runtime/device.hpp"

namespace graft::host {

struct CompiledModel {
  PassContext context;
  std::shared_ptr<const Program> program;
  OpenDevices devices;
};

// Both work under the thread's context, and write the report if the options ask for it.
CompiledModel compile(Session& session, const Source& source, const graft_compile_options& options);
void optimize(Session& session, const Source& source, const graft_compile_options& options,
              const std::optional<Names>& passes, uint64_t element_limit, graft_writer text);

}  // namespace graft::host
