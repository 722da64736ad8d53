#include "pipeline/evaluator.hpp"

#include <unordered_map>

#include "graph/expand.hpp"
#include "graph/schema.hpp"
#include "partition/backend.hpp"
#include "pipeline/target.hpp"
#include "runtime/executor.hpp"

namespace graft::host {
namespace {

// A graph as a program of one partition. Its constants become the partition's inputs, so that the
// backend reads them where they lie.
class Evaluation {
 public:
  explicit Evaluation(const Graph& graph) : whole_(graph), part_(Graph::sibling_of(graph)) {
    for (const graft_node id : graph.nodes()) add_node(graph.node(id));
    for (const graft_value output : graph.outputs())
      program_.outputs.push_back({"", tensor_of(output)});
    for (const graft_node id : std::vector(part_.nodes())) {
      if (part_.node(id).operation->schema().define) expand(part_, id);
    }
  }

  std::vector<Constant> run(const Compilation& compilation) {
    const Backend backend(compilation,
                          compilation.context.registry->get(Kind::codegen, kReferenceBackend));
    Partition& partition = program_.partitions.emplace_back(backend.compile(part_));
    partition.inputs = inputs_;
    partition.outputs = outputs_;

    std::vector<Constant> results;
    std::vector<graft_tensor> outputs;
    for (const Port& port : program_.outputs) {
      const Type& type = program_.tensors[port.tensor].type;
      std::byte* elements = nullptr;
      results.push_back(Constant::allocate(type.byte_size(), &elements));
      outputs.push_back({elements, GRAFT_MEMORY_HOST, 0, static_cast<int32_t>(type.shape.size()),
                         to_c(type.dtype), type.shape.data()});
    }
    Executor(compilation.context, program_, 1)
        .run({.outputs = outputs.data(),
              .output_count = outputs.size(),
              .cancellation = compilation.cancellation});
    return results;
  }

 private:
  void add_node(const NodeData& node) {
    std::vector<graft_value> inputs;
    for (const graft_value input : node.inputs) {
      if (!copies_.contains(input)) {
        copies_[input] = part_.add_input(concat(inputs_.size()), whole_.type(input));
        inputs_.push_back(tensor_of(input));
      }
      inputs.push_back(copies_[input]);
    }
    const std::vector<graft_value> outputs = part_.node(part_.add_node_like(node, inputs)).outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      copies_[node.outputs[i]] = outputs[i];
      if (!whole_.value(node.outputs[i]).is_output()) continue;
      part_.add_output({}, outputs[i]);
      outputs_.push_back(tensor_of(node.outputs[i]));
    }
  }

  TensorId tensor_of(graft_value value) {
    const auto [entry, is_new] = tensors_.try_emplace(value, program_.tensors.size());
    if (is_new) program_.tensors.push_back({whole_.type(value), whole_.value(value).constant});
    return entry->second;
  }

  const Graph& whole_;
  Graph part_;
  Program program_;
  std::vector<TensorId> inputs_;
  std::vector<TensorId> outputs_;
  std::unordered_map<graft_value, graft_value> copies_;
  std::unordered_map<graft_value, TensorId> tensors_;
};

}  // namespace

Evaluator reference_evaluator(const Compilation& compilation) {
  return [&compilation](const Graph& graph) {
    const std::string missing = missing_part(*compilation.context.registry, kReferenceBackend);
    if (!missing.empty())
      throw unsupported("computing constants needs ", missing, ", which is not installed");
    return Evaluation(graph).run(compilation);
  };
}

}  // namespace graft::host
