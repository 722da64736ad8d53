// The stages from a source to a program, in order.
#pragma once

#include <list>

#include "context/stack.hpp"
#include "import/importer.hpp"
#include "runtime/device.hpp"

namespace graft::host {

struct CompiledModel {
  PassContext context;
  std::shared_ptr<const Program> program;
  OpenDevices devices;
};

// All work under the thread's context, and write the report if the options ask for it.
CompiledModel compile(Session& session, const Source& source, const graft_compile_options& options);
void optimize(Session& session, const Source& source, const graft_compile_options& options,
              const std::optional<Names>& passes, uint64_t element_limit, graft_writer text);
std::string draw(Session& session, const Source& source, const graft_compile_options& options,
                 const std::optional<Names>& passes);
std::vector<Section> export_library(Session& session, const Source& source,
                                    const graft_compile_options& options, std::string_view name);

class Backend;
struct Compilation;

// A compile that has stopped after the passes.
struct Optimized {
  Compilation& compilation;
  const std::list<Backend>& backends;
  const ImportedModel& model;
  const SettledInputs& inputs;
};

// Likewise. It opens no device, and bypasses the cache.
void with_optimized(Session& session, const Source& source, const graft_compile_options& options,
                    const std::function<void(const Optimized&)>& use);

}  // namespace graft::host
