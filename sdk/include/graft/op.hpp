// Defining an op in C++: a function that builds its expansion. op.h states the rules.
//
//   graft::Value expand(graft::Graph&, const graft::Operands&, const graft::Context&);
//
// One with several outputs returns a std::vector<graft::Value>.
#pragma once

#include "graft/cxx/graph.hpp"
#include "graft/cxx/plugin.hpp"
#include "graft/op.h"

namespace graft {

// The inputs and attributes of the node that is being expanded.
class Operands : public detail::AttributeGetters<Operands> {
 public:
  Operands(detail::GraphRef graph, const graft_node_spec* node) : graph_(graph), node_(node) {}

  size_t input_count() const { return node_->input_count; }
  // False for an optional input that is left out.
  Value input(size_t index) const {
    return index < input_count() ? Value(graph_, node_->inputs[index]) : Value();
  }

  Shape get_extents(std::string_view name) const {
    const auto extents = find<graft_extent>(name, GRAFT_ATTRIBUTE_EXTENTS);
    return detail::wrap<Extent>(graph_, extents.data(), extents.size());
  }

 private:
  friend AttributeGetters;
  const graft_node_spec& info() const { return *node_; }

  detail::GraphRef graph_;
  const graft_node_spec* node_;
};

template <auto Expand>
Provided op(std::string_view name) {
  static constexpr graft_op kTable{
      .size = sizeof(graft_op),
      .data = nullptr,
      .expand = [](void*, const graft_call* call, graft_graph* handle, const graft_node_spec* node,
                   graft_value* outputs, uint64_t count) {
        return guard(call, [&] {
          Graph graph(call, handle);
          const std::vector<Value> results{
              Expand(graph, Operands(graph.ref(), node), Context(call))};
          if (results.size() != count)
            throw internal_error("it gave ", results.size(), " outputs, and declares ", count);
          std::ranges::copy(detail::ids_of(results), outputs);
        });
      }};
  return {GRAFT_OP_INTERFACE, name, &kTable};
}

}  // namespace graft
