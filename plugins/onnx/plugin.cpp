#include <unordered_set>

#include "foreign.hpp"
#include "graft/cxx/text.hpp"
#include "graft/importer.hpp"
#include "translator.hpp"

namespace graft::onnx {
namespace {

// The value of that name, or else the first result of the node of that name.
std::string find_value(const Body& graph, const std::unordered_set<std::string_view>& defined,
                       const std::string& name) {
  if (!name.empty() && defined.contains(name)) return name;
  Names found;
  Names known;
  for (const Port& output : graph.outputs) known.push_back(output.name);
  for (const ModelNode& node : graph.nodes) {
    const auto first = std::ranges::find_if_not(node.outputs, &std::string::empty);
    if (first == node.outputs.end()) continue;
    if (node.name == name) found.push_back(*first);
    if (node.name != *first) known.push_back(node.name);
    std::ranges::remove_copy(node.outputs, std::back_inserter(known), "");
  }
  if (found.size() == 1) return found.front();
  for (const Port& input : graph.inputs) known.push_back(input.name);
  for (const auto& [constant, tensor] : graph.initializers) known.push_back(constant);
  throw Error(GRAFT_INVALID_USAGE,
              found.empty() ? unknown_name("value or node", name, known)
                            : concat(found.size(), " nodes are named '", name,
                                     "'; name one of their values, such as '", found[0], "'"));
}

// Makes the named values the graph's outputs, under the names that are given.
void cut(Body& graph, const std::vector<std::string>& names) {
  std::unordered_set<std::string_view> defined;
  for (const Port& input : graph.inputs) defined.insert(input.name);
  for (const auto& [name, tensor] : graph.initializers) defined.insert(name);
  for (const ModelNode& node : graph.nodes)
    defined.insert(node.outputs.begin(), node.outputs.end());

  std::vector<Port> outputs;
  std::map<std::string, std::string> aliases;
  for (const std::string& name : names) {
    if (std::string value = find_value(graph, defined, name); value != name)
      aliases.emplace(name, std::move(value));
    outputs.push_back({name});
  }
  graph.outputs = std::move(outputs);
  for (const auto& [name, value] : aliases)
    graph.nodes.push_back({.name = name, .type = "Identity", .inputs = {value}, .outputs = {name}});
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
