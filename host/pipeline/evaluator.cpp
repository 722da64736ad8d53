#include "pipeline/evaluator.hpp"

#include "graph/derive.hpp"
#include "graph/expand.hpp"
#include "graph/schema.hpp"
#include "partition/backend.hpp"
#include "pipeline/target.hpp"
#include "runtime/executor.hpp"

namespace graft::host {
namespace {

std::vector<Constant> compute_on_reference(const Compilation& compilation, const Graph& whole) {
  // As inputs of the partition, the constants are read where they lie.
  auto [part, operands, results] = extract(whole, whole.nodes(), /*constants_are_inputs=*/true);
  for (const graft_node id : std::vector(part.nodes())) {
    if (part.node(id).operation->schema().define) expand(part, id);
  }
  const Backend backend(compilation,
                        compilation.context.registry->get(Kind::codegen, kReferenceBackend));
  Program program = program_of(backend.compile(part), part);
  for (size_t i = 0; i < operands.size(); ++i)
    program.tensors[program.inputs[i].tensor].constant = whole.value(operands[i]).constant;
  program.inputs.clear();

  std::map<graft_value, Constant> computed;
  std::vector<graft_tensor> views;
  for (const graft_value result : results) {
    std::byte* elements = nullptr;
    const Type& type = whole.type(result);
    computed[result] = Constant::allocate(type.byte_size(), &elements);
    views.push_back(view_of(type, computed[result]));
  }
  Executor(compilation.context, program, 1)
      .run({.outputs = views.data(),
            .output_count = views.size(),
            .cancellation = compilation.cancellation});

  std::vector<Constant> outputs;
  for (const graft_value id : whole.outputs())
    outputs.push_back(computed.contains(id) ? computed[id] : *whole.value(id).constant);
  return outputs;
}

}  // namespace

Evaluator reference_evaluator(const Compilation& compilation) {
  return [&compilation](const Graph& graph) {
    const std::string missing = missing_part(*compilation.context.registry, kReferenceBackend);
    if (!missing.empty())
      throw unsupported("computing constants needs ", missing, ", which is not installed");
    return compute_on_reference(compilation, graph);
  };
}

}  // namespace graft::host
