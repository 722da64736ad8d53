// The backends of one compile.
#pragma once

#include <list>

#include "partition/codegen.hpp"
#include "runtime/device.hpp"

namespace graft::host {

// codegen.hpp states what each function does.
class Backend {
 public:
  Backend(const Compilation& compilation, const Extension& codegen,
          std::unique_ptr<Codegen> instance)
      : compilation_(compilation), codegen_(codegen), instance_(std::move(instance)) {}
  Backend(const Compilation& compilation, const Extension& codegen)
      : Backend(compilation, codegen, load_codegen(compilation, codegen)) {}

  const Extension& codegen() const { return codegen_; }
  const std::string& name() const { return codegen_.name(); }

  Exports exports() const { return instance_->exports(); }
  std::string fingerprint() const { return instance_->fingerprint(); }
  Claims offer(const Graph& graph, const Nodes& nodes, Clusters& clusters,
               bool is_expansion = false) const {
    return instance_->offer(graph, nodes, clusters, is_expansion);
  }
  // Leaves the partition's inputs and outputs to the caller.
  Partition compile(const Graph& partition, std::string_view library = {}) const;
  std::vector<std::vector<Section>> finish() const { return instance_->finish(); }
  std::vector<Section> link(std::string_view artifact) const { return instance_->link(artifact); }

 private:
  const Compilation& compilation_;
  const Extension& codegen_;
  std::unique_ptr<Codegen> instance_;
};

// Those of the target's backends that are usable and that the context allows, in order. With
// `devices`, which gets those that are opened, a backend also has to be able to run here.
std::list<Backend> open_backends(Compilation& compilation, OpenDevices* devices);

// Hands a codegen's failure to the error policy. Without fallback there is no recovery.
void report_codegen_failure(Compilation& compilation, const Extension& culprit, const Error& error);

OpCounts count_ops(const Graph& graph);

}  // namespace graft::host
