#include <unordered_set>

#include "graft/importer.hpp"
#include "translator.hpp"

namespace graft::onnx {
namespace {

// Makes the named values the graph's outputs.
void cut(Body& graph, const std::vector<std::string>& names) {
  std::unordered_set<std::string_view> defined;
  for (const Port& input : graph.inputs) defined.insert(input.name);
  for (const auto& [name, tensor] : graph.initializers) defined.insert(name);
  for (const ModelNode& node : graph.nodes)
    defined.insert(node.outputs.begin(), node.outputs.end());

  graph.outputs.clear();
  for (const std::string& name : names) {
    if (name.empty() || !defined.contains(name))
      throw Error(GRAFT_INVALID_USAGE, concat("the model has no value named '", name, "'"));
    graph.outputs.push_back({name});
  }
}

void read_model(Import& import, const Context& context) {
  Model model = parse_model(import.content());
  if (const std::vector<std::string> names = import.output_names(); !names.empty())
    cut(model.graph, names);
  Translator(model, import, context).translate();
}

}  // namespace
}  // namespace graft::onnx

GRAFT_PLUGIN(R"({
  "name": "onnx",
  "version": "0.1.0",
  "abi": [1, 1],
  "op_set": 1,
  "symbolic_extents": true,
  "description": "Reads ONNX models of opsets 6 to 27",
  "provides": [{"kind": "importer", "name": "onnx"}]
})",
             graft::importer<graft::onnx::looks_like_model, graft::onnx::read_model>("onnx"))
