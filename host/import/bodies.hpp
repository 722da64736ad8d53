// The host's side of an importer's control flow. importer.h states what each function does.
#pragma once

#include "graph/derive.hpp"

namespace graft::host {

// An importer builds bodies in its one graph. They are lifted out of that here.
class BodyBuilder {
 public:
  explicit BodyBuilder(Graph& graph) : graph_(graph) {}

  void begin();
  graft_value add_parameter(graft_value like, uint64_t varying_axes);
  uint32_t end(std::span<const graft_value> results);
  graft_node add_control(std::string_view op, std::vector<graft_value> operands,
                         std::span<const uint32_t> ids, std::string_view source);

  // Removes the parameters from the graph, and what the bodies left behind.
  void clean_up();

 private:
  struct Open {
    Mark mark;
    std::vector<graft_value> parameters;
    Extents own_symbols;
  };

  struct Body {
    std::shared_ptr<const Graph> graph;
    std::vector<graft_value> captures;
    Extents own_symbols;  // Of its parameters, and those that it measures.
    Extents inherited_symbols;
  };

  Open& innermost();
  graft_extent extent_of_result(const std::vector<const Body*>& bodies,
                                const std::vector<graft_value>& operands, size_t result,
                                size_t axis) const;

  Graph& graph_;
  std::vector<Open> open_;
  std::vector<Body> bodies_;
  std::vector<graft_value> parameters_;
};

}  // namespace graft::host
