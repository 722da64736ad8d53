// From a source that is no artifact to a graph.
#pragma once

#include "graph/graph.hpp"
#include "import/source.hpp"

namespace graft::host {

// An input with more elements is data, not a shape.
inline constexpr int64_t kMaxBoundElements = 256;

struct ImportedInput {
  std::string name;
  Type type;
  bool has_default = false;
  graft_value value = GRAFT_NONE;
  std::optional<Constant> bound_value;  // If it has one, `value` is no input any more.
};

struct ImportedModel {
  Graph graph;
  std::vector<ImportedInput> inputs;
  // What the graph needed as it was imported, and a run checks whatever the passes make of it.
  std::vector<Condition> conditions;
  std::vector<FileRange> external_data;         // What the importer read.
  std::map<std::string, std::string> meanings;  // By the port's name.

  // After `graph` has been replaced by one that has its inputs in the same order.
  void find_inputs_again();
};

ImportedModel model_of(Graph graph);

std::vector<DeclaredInput> declare_inputs(const Source& source, const PassContext& context,
                                          const Request& request);

// Without `inputs`, which only graph text allows, symbols stay open.
ImportedModel import_model(const Source& source, const PassContext& context, const Request& request,
                           const SettledInputs* inputs, Evaluator evaluator);

}  // namespace graft::host
