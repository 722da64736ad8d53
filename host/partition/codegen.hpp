// A codegen's instance, wherever it lives. codegen.h states what each function does; here they
// throw.
#pragma once

#include <unordered_map>

#include "partition/clusters.hpp"
#include "pipeline/compilation.hpp"

namespace graft::host {

// A codegen's answer to an offer.
struct Claims {
  std::vector<bool> is_claimed;  // By node.
  std::unordered_map<graft_node, std::string> reasons;
  std::unordered_map<graft_node, std::vector<uint64_t>> costs;  // Work and border.

  std::string reason_for(graft_node node) const {
    const auto found = reasons.find(node);
    return found == reasons.end() ? "it gave no reason" : found->second;
  }
};

enum class Exports : uint8_t { nothing, graphs, programs };

class Codegen {
 public:
  Codegen() = default;
  Codegen(const Codegen&) = delete;
  Codegen& operator=(const Codegen&) = delete;
  virtual ~Codegen() = default;

  virtual uint64_t payload_version() const = 0;
  virtual Exports exports() const = 0;
  virtual std::string fingerprint() = 0;
  // Each group that it claims is merged in `clusters`.
  virtual Claims offer(const Graph& graph, const Nodes& nodes, Clusters& clusters,
                       bool is_expansion) = 0;
  // With a name for a library, the graph is a whole model and the sections are its files. Where the
  // compilation allows, it may defer all payloads, and return no sections.
  virtual std::vector<Section> compile(const Graph& partition, std::string_view library) = 0;
  // The sections of each partition whose payload `compile` has deferred, in that order.
  virtual std::vector<std::vector<Section>> finish() { return {}; }
  virtual std::vector<Section> link(std::string_view artifact) = 0;
};

// One in this process. `compilation` outlives it.
std::unique_ptr<Codegen> load_codegen(const Compilation& compilation, const Extension& codegen);

}  // namespace graft::host
