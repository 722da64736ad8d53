#include <unordered_set>

#include "foreign.hpp"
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

void note_newer_opset(const Model& model, const Context& context) {
  int64_t newest = 0;
  const auto consider = [&](const Opsets& opsets) {
    if (const auto own = opsets.find(""); own != opsets.end())
      newest = std::max(newest, own->second);
  };
  consider(model.opsets);
  for (const auto& [name, function] : model.functions) consider(function.opsets);
  if (newest <= kNewestOpset) return;
  context.log(GRAFT_LOG_NOTICE, "the model uses opset ", newest,
              ", and its operators are read as opset ", kNewestOpset, " defines them");
}

void read_model(Import& import, const Context& context) try {
  Model model = parse_model(import.content());
  if (const std::vector<std::string> names = import.output_names(); !names.empty())
    cut(model.graph, names);
  Translator(model, import, context).translate();
  if (!import.inputs_only()) note_newer_opset(model, context);
} catch (const Error& error) {
  // ONNX has no signature, so other files are easily taken for it.
  const std::string_view meaning = identify_foreign_file(import.content());
  throw error.code() == GRAFT_INVALID_INPUT && !meaning.empty() ? invalid_input(meaning) : error;
}

}  // namespace
}  // namespace graft::onnx

GRAFT_PLUGIN(R"({
  "name": "onnx",
  "version": "0.1.0",
  "abi": [1, 1],
  "op_set": 1,
  "symbolic_extents": true,
  "description": "Reads ONNX models of opsets 6 to 29",
  "provides": [{"kind": "importer", "name": "onnx"}]
})",
             graft::importer<graft::onnx::looks_like_model, graft::onnx::read_model,
                             graft::onnx::identify_foreign_file>("onnx"))
