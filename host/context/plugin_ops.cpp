#include "context/plugin_ops.hpp"

#include "context/call.hpp"
#include "graph/schema.hpp"

namespace graft::host {
namespace {

std::vector<graft_value> call_expand(const PassContext& context, const Extension& op, Graph& graph,
                                     const Operation& operation) {
  const auto table = op.table<graft_op>();
  const std::vector<graft_value> inputs = graph.inputs();
  const std::span attributes = operation.attributes();
  const graft_node_spec node{sizeof node,   borrow(op.name()), inputs.data(),
                             inputs.size(), attributes.data(), attributes.size()};
  std::vector<graft_value> outputs(op.provision().signature.output_count);
  Call(context, op, {})
      .run(table.expand, table.data, &graph, &node, outputs.data(), outputs.size());
  try {
    for (const graft_value output : outputs) static_cast<void>(graph.value(output));
    verify(graph);
    if (!graph.measures().empty()) throw invalid_input("it measures a symbol");
  } catch (const Error& error) {
    throw internal_error("its expansion is invalid: ", error.what());
  }
  return outputs;
}

Schema schema_of(const PassContext& context, const Extension& op) {
  const Signature& signature = op.provision().signature;
  Schema schema{.name = op.name(),
                .min_inputs = signature.min_inputs,
                .max_inputs = signature.max_inputs,
                .types = kAll,
                .is_composite = true};
  for (const auto& [name, kind, preset] : signature.attributes)
    schema.attributes.push_back({.name = name, .kind = kind, .preset = preset});
  // The context keeps the manifest alive, and with it the names above.
  schema.define = [context, &op](Graph& graph, const Operation& operation) {
    if (graph.is_symbolic() && !op.plugin().manifest().takes_symbolic_extents)
      throw unsupported("the op '", op.name(), "' takes only fixed shapes");
    try {
      return call_expand(context, op, graph, operation);
    } catch (const Error& error) {
      throw op.blame(error);
    }
  };
  return schema;
}

}  // namespace

PluginOps plugin_ops(const PassContext& context) {
  std::vector<Schema> schemas;
  for (const auto& [name, op] : context.registry->all(Kind::op))
    schemas.push_back(schema_of(context, op));
  return std::make_shared<const std::vector<Schema>>(std::move(schemas));
}

}  // namespace graft::host
