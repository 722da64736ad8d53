// The backends of one compile.
#pragma once

#include <list>

#include "partition/codegen.hpp"
#include "runtime/device.hpp"

namespace graft::host {

class Backend {
 public:
  Backend(const Compilation& compilation, const Extension& codegen,
          std::unique_ptr<Codegen> instance)
      : compilation_(compilation), codegen_(codegen), instance_(std::move(instance)) {}
  Backend(const Compilation& compilation, const Extension& codegen)
      : Backend(compilation, codegen, load_codegen(compilation, codegen)) {}

  const Extension& codegen() const { return codegen_; }
  const std::string& name() const { return codegen_.name(); }
  Codegen* operator->() const { return instance_.get(); }
  // Leaves the partition's inputs and outputs to the caller.
  Partition compile(const Graph& partition, std::string_view library = {}) const;

 private:
  const Compilation& compilation_;
  const Extension& codegen_;
  std::unique_ptr<Codegen> instance_;
};

// Those of the target's backends that are usable and that the context allows, in order. With
// `devices`, which gets those that are opened, a backend also has to be able to run here.
std::list<Backend> open_backends(Compilation& compilation, OpenDevices* devices);

inline const Backend* next_after(const std::list<Backend>& backends, const Backend& one) {
  const auto next = ++std::ranges::find(backends, &one, [](const Backend& at) { return &at; });
  return next == backends.end() ? nullptr : &*next;
}

// Hands a codegen's failure to the error policy. Without fallback there is no recovery.
void report_codegen_failure(Compilation& compilation, const Extension& culprit, const Error& error);

OpCounts count_ops(const Graph& graph);

}  // namespace graft::host
