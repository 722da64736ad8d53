#include "tuning/workload.hpp"

#include <random>
#include <utility>

#include "graph/derive.hpp"
#include "partition/partitioner.hpp"
#include "pipeline/evaluator.hpp"
#include "support/binary.hpp"

namespace graft::host {

std::string key_at(const std::string& key, const SymbolValues& sizes) {
  return sizes.empty() ? key : digest(RecordWriter().add(key, sizes).bytes());
}

Configuration Lister::choose(const Task& task) {
  Configuration incumbent = incumbents ? incumbents->choose(task) : task.space->defaults();
  if (const auto known = std::ranges::find(tasks, task.id, &Task::id); known != tasks.end()) {
    known->sources.insert(known->sources.end(), task.sources.begin(), task.sources.end());
    ++known->count;
  } else if (!task.is_idle) {
    tasks.push_back({task, 1, incumbent});
  }
  // As from a database, since another task's choice may have changed this one's space.
  const auto text = challengers.find(task.id);
  if (text == challengers.end()) return incumbent;
  return task.space->parse(text->second).value_or(task.space->defaults());
}

Workload::Workload(const Optimized& optimized) : optimized_(optimized), model_(optimized.model) {
  Graph& graph = model_.graph;
  for (const graft_node id : std::vector(graph.nodes())) {
    const std::string source = concat('n', id);
    names_[source] = graph.node(id).sources();
    graph.set_provenance(id, std::make_shared<const Provenance>(
                                 Names{source}, graph.node(id).provenance->metadata()));
  }
}

// The first compile says all that there is to say, and fills in the report.
Program Workload::compile(Lister& lister) {
  Compilation& compilation = optimized_.compilation;
  struct Restorer {
    Compilation& compilation;
    Log log;
    std::optional<Report> report;
    ~Restorer() {
      compilation.chooser = nullptr;
      compilation.context.log = log;
      if (report) compilation.report = std::move(*report);
    }
  } restorer{compilation, compilation.context.log};
  if (std::exchange(has_compiled_, true)) restorer.report = compilation.report;
  if (restorer.report) compilation.context.log = Log::silent();
  compilation.chooser = &lister;
  return build_program(compilation, optimized_.backends, model_);
}

std::vector<SymbolValues> Workload::cases(std::span<const graft_named_shape> named) const {
  std::vector<SymbolValues> all{optimized_.inputs.open_examples};
  Names open;
  for (const auto& [name, range] : optimized_.inputs.open) open.push_back(name);
  for (const auto& [name, values, count] : named) {
    if (!contains(open, view(name)))
      throw usage_error(unknown_name("open dimension", view(name), open));
    if (all.size() == 1 && count > 1) all.resize(count, SymbolValues(all[0]));
    if ((count != 1 && count != all.size()) || *std::min_element(values, values + count) < 0)
      throw usage_error("the dimension '", view(name), "' needs one size, or one for each case");
    for (size_t i = 0; i < all.size(); ++i) all[i][std::string(view(name))] = values[i % count];
  }
  for (const SymbolValues& sizes : all) inputs(0, sizes);
  return all;
}

Names Workload::node_names(const Task& task) const {
  Names all;
  for (const std::string& source : task.sources) {
    if (const auto found = names_.find(source); found != names_.end())
      all.insert(all.end(), found->second.begin(), found->second.end());
  }
  return all;
}

Sample Workload::sample_of(const Task& task, const SymbolValues& sizes) const {
  const auto evaluate_with = [&](int highest_integer) {
    std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): each run checks the same.
    Graph graph = bind_symbols(task.graph, sizes);
    Sample sample{key_at(task.id.key, sizes)};
    for (const graft_value input : std::vector(graph.inputs())) {
      sample.input_shapes.push_back(graph.type(input).shape);
      sample.parts.push_back(made_up(graph.type(input), random, 0, highest_integer));
      graph.bind_input(input, sample.parts.back());
    }
    for (Constant& output : reference_evaluator(optimized_.compilation)(graph))
      sample.parts.push_back(std::move(output));
    return sample;
  };
  try {
    return evaluate_with(3);
  } catch (const Error& error) {
    if (error.code() != GRAFT_INVALID_INPUT) throw;
    return evaluate_with(0);  // The integers are indices.
  }
}

Sample Workload::inputs(int integer, const SymbolValues& sizes) const {
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): each run checks the same.
  ExtentTable& extents = model_.graph.extents();
  const auto& examples = optimized_.compilation.examples;
  Sample sample{key_at(concat("model", integer), sizes)};
  for (const ImportedInput& input : model_.inputs) {
    Type type = input.bound_value ? input.type : model_.graph.type(input.value);
    for (graft_extent& extent : type.shape) extent = extents.substitute(extent, sizes);
    if (!type.is_static())
      throw usage_error("input '", input.name, "' is ", extents.to_text(type),
                        "; name the sizes to tune at with --at");
    const auto example = examples.find(input.name);
    const bool fits = example != examples.end() && example->second.type == type;
    sample.input_shapes.push_back(type.shape);
    sample.parts.push_back(input.bound_value ? *input.bound_value
                           : fits            ? example->second.elements
                                             : made_up(type, random, integer, integer));
  }
  return sample;
}

}  // namespace graft::host
