#include "tuning/workload.hpp"

#include <random>
#include <set>
#include <utility>

#include "partition/partitioner.hpp"
#include "pipeline/evaluator.hpp"

namespace graft::host {
namespace {

class Lister : public Chooser {
 public:
  explicit Lister(Chooser* incumbents) : incumbents_(incumbents) {}

  Configuration choose(const Task& task) override {
    const auto [entry, is_new] = positions_.try_emplace(task.id, tasks.size());
    if (is_new)
      tasks.push_back({task, 0, incumbents_ ? incumbents_->choose(task) : task.space->defaults()});
    ModelTask& known = tasks[entry->second];
    if (!is_new)
      known.sources.insert(known.sources.end(), task.sources.begin(), task.sources.end());
    ++known.count;
    return known.incumbent;
  }

  std::vector<ModelTask> tasks;

 private:
  Chooser* incumbents_;
  std::map<TaskId, size_t> positions_;
};

class Assigner : public Chooser {
 public:
  explicit Assigner(const Configurations& configurations) : configurations_(configurations) {}

  Configuration choose(const Task& task) override {
    const auto found = configurations_.find(task.id);
    return found == configurations_.end() ? task.space->defaults() : found->second;
  }

 private:
  const Configurations& configurations_;
};

}  // namespace

Workload::Workload(const Optimized& optimized) : optimized_(optimized), model_(optimized.model) {
  Graph& graph = model_.graph;
  if (graph.is_symbolic()) throw unsupported("a model with open dimensions cannot be tuned");
  for (const graft_node id : std::vector(graph.nodes())) {
    const std::string source = concat('n', id);
    names_[source] = graph.node(id).sources();
    graph.set_provenance(id, std::make_shared<const Provenance>(
                                 Names{source}, graph.node(id).provenance->metadata()));
  }
}

std::vector<ModelTask> Workload::list_tasks(Chooser* incumbents, Program* program) {
  Lister lister(incumbents);
  lister.needs_payload = program != nullptr;
  Program compiled = compile_with(lister);
  if (program) *program = std::move(compiled);
  return std::move(lister.tasks);
}

// The first compile has said all that there is to say, and filled in the report.
Program Workload::compile(const Configurations& configurations) {
  struct Hush {
    Compilation& compilation;
    Report report = compilation.report;
    Log log = std::exchange(compilation.context.log, Log::silent());
    ~Hush() {
      compilation.report = std::move(report);
      compilation.context.log = log;
    }
  } const hush{optimized_.compilation};
  Assigner assigner(configurations);
  return compile_with(assigner);
}

Program Workload::compile_with(Chooser& chooser) {
  struct Loan {
    Chooser*& place;
    ~Loan() { place = nullptr; }
  } const loan{optimized_.compilation.chooser = &chooser};
  return build_program(optimized_.compilation, optimized_.backends, model_);
}

Names Workload::node_names(const Task& task) const {
  Names all;
  for (const std::string& source : task.sources) {
    if (const auto found = names_.find(source); found != names_.end())
      all.insert(all.end(), found->second.begin(), found->second.end());
  }
  return all;
}

Sample Workload::sample_of(const Task& task) const {
  const auto evaluate_with = [&](int highest_integer) {
    std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): each run checks the same.
    Graph graph = task.graph;
    Sample sample{{task.id.key}, graph.inputs().size()};
    Parts& parts = sample.tensors.parts;
    for (const graft_value input : task.graph.inputs())
      graph.bind_input(input,
                       parts.emplace_back(made_up(graph.type(input), random, 0, highest_integer)));
    for (Constant& output : reference_evaluator(optimized_.compilation)(graph))
      parts.push_back(std::move(output));
    return sample;
  };
  try {
    return evaluate_with(3);
  } catch (const Error& error) {
    if (error.code() != GRAFT_INVALID_INPUT) throw;
    return evaluate_with(0);  // The integers are indices.
  }
}

Sample Workload::inputs(int integer) const {
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): each run checks the same.
  Sample sample{{concat("model", integer)}, model_.inputs.size()};
  for (const ImportedInput& input : model_.inputs) {
    const auto settled = optimized_.inputs.by_name.find(input.name);
    const std::byte* example =
        settled == optimized_.inputs.by_name.end() ? nullptr : settled->second.example;
    sample.tensors.parts.push_back(input.bound_value ? *input.bound_value
                                   : example ? Constant(nullptr, {example, input.type.byte_size()})
                                             : made_up(input.type, random, integer, integer));
  }
  return sample;
}

}  // namespace graft::host
