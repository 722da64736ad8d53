// A codegen's instance. codegen.h states what each function does; here they throw.
#pragma once

#include <list>
#include <unordered_map>

#include "partition/clusters.hpp"
#include "pipeline/compilation.hpp"
#include "runtime/device.hpp"

namespace graft::host {

// A codegen's answer to an offer.
struct Claims {
  std::vector<bool> is_claimed;  // By node.
  std::unordered_map<graft_node, std::string> reasons;

  std::string reason_for(graft_node node) const;
};

class Backend {
 public:
  Backend(const Compilation& compilation, const Extension& codegen);
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend();

  const Extension& codegen() const { return codegen_; }
  const std::string& name() const { return codegen_.name(); }

  std::string fingerprint() const;
  // Each group that it claims is merged in `clusters`.
  Claims offer(const Graph& graph, const Nodes& nodes, Clusters& clusters,
               bool is_expansion = false) const;
  // Leaves the partition's inputs and outputs to the caller.
  // With a name for a library, the graph is a whole model and the sections are its files.
  Partition compile(const Graph& partition, std::string_view library = {}) const;
  bool can_export() const { return table_.export_library != nullptr; }

 private:
  const Compilation& compilation_;
  const Extension& codegen_;
  graft_codegen table_;
  void* instance_;
};

// Those of the target's backends that are usable and that the context allows, in order. With
// `devices`, which gets those that are opened, a backend also has to be able to run here.
std::list<Backend> open_backends(Compilation& compilation, OpenDevices* devices);

// Hands a codegen's failure to the error policy. Without fallback there is no recovery.
void report_codegen_failure(Compilation& compilation, const Extension& culprit, const Error& error);

OpCounts count_ops(const Graph& graph);

}  // namespace graft::host
