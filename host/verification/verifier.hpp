// What `verify` checks: each pass that edits the graph, and each compiled partition.
//
// Both checks throw what the plugin is to be blamed for. Where they cannot tell, they warn.
#pragma once

#include <unordered_map>

#include "graph/derive.hpp"
#include "verification/oracle.hpp"

namespace graft::host {

void announce_verdict(const Compilation& it);

class PassVerifier {
 public:
  explicit PassVerifier(const Compilation& compilation) : compilation_(compilation) {}

  // `before` is the graph that the last check accepted, if there was one.
  void check(const Extension& pass, const Graph& before, const Graph& after);

 private:
  const Compilation& compilation_;
  bool has_started_ = false;
  std::optional<Expectation> expected_;
};

// A partition gets the inputs that it has in a run of the whole graph on `reference`.
class PartitionVerifier {
 public:
  PartitionVerifier(const Compilation& compilation, const Graph& whole)
      : compilation_(compilation), whole_(whole) {}

  void check(const Subgraph& part, Partition partition);

 private:
  void observe_whole();
  HostTensors observed(const std::vector<graft_value>& values) const;

  const Compilation& compilation_;
  const Graph& whole_;
  bool has_started_ = false;
  std::unordered_map<graft_value, HostTensor> values_;  // Empty if the whole cannot be run.
  SymbolValues symbols_;
};

}  // namespace graft::host
