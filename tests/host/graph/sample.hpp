// A graph from text, with the SDK's view of it.
#pragma once

#include <gmock/gmock.h>

#include "graft/cxx/graph.hpp"
#include "graph/api.hpp"
#include "graph/text.hpp"

namespace graft::test {

inline host::Graph parse(std::string_view body) {
  return host::parse_graph(concat("graft 1\n", body));
}
inline std::string normalized(std::string_view body) { return host::to_text(parse(body)); }

struct Sample {
  explicit Sample(std::string_view body) : store(parse(body)) {}

  Value input(size_t index = 0) const { return graph.inputs().at(index); }
  Value output(size_t index = 0) const { return graph.outputs().at(index); }
  Node first(std::string_view op) const { return *graph.nodes(op).begin(); }

  host::Graph store;
  Graph graph{host::graph_api(), &store};
};

MATCHER_P2(Is, code, text, "") {
  *result_listener << "code " << arg.code() << ": " << arg.what();
  return arg.code() == code && std::string_view(arg.what()).find(text) != std::string_view::npos;
}

}  // namespace graft::test
