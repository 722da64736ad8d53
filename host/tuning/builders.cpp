// A request is the backend, the task's key and setting, the knobs, its graph if that is new,
// anything if the candidate will run on this machine, and the sizes.
#include "tuning/builders.hpp"

#include <future>

#include "artifact/format.hpp"
#include "context/plugin_ops.hpp"
#include "graph/derive.hpp"
#include "graph/text.hpp"
#include "partition/backend.hpp"
#include "pipeline/evaluator.hpp"
#include "runtime/thread_pool.hpp"
#include "verification/trial.hpp"

namespace graft::host {
namespace {

// Each holds a compiler and the weights of the tasks that it has seen.
constexpr size_t kMostWorkers = 8;

class CandidateChooser : public Chooser {
 public:
  CandidateChooser(std::string key, std::string setting, std::string knobs)
      : key_(std::move(key)), knobs_(std::move(knobs)) {
    candidate_setting = std::move(setting);
  }

  Configuration choose(const Task& task) override {
    if (task.id.key != key_) return task.space->defaults();
    const std::optional<Configuration> config = task.space->parse(knobs_);
    if (!config) throw internal_error("it has other knobs than in the model");
    was_asked = true;
    return *config;
  }

  bool was_asked = false;

 private:
  std::string key_;
  std::string knobs_;
};

// A device's driver compiles a kernel when it first runs, which is most of a trial, and remembers
// it. Builders work side by side, and measuring cannot.
void warm_driver(Compilation compilation, const Program& program) {
  const Registry& registry = *compilation.context.registry;
  if (registry.get(Kind::runtime, program.partitions[0].backend).provision().device.empty()) return;
  compilation.context.settings.config["cache"] = false;
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): any numbers will do.
  HostTensors inputs;
  for (const Port& port : program.inputs) {
    const Type& type = program.tensors[port.tensor].type;
    inputs.push_back({type, made_up(type, random, 0, 0)});
  }
  try {
    run_trial(compilation, program, inputs);
  } catch (const Error& error) {
    compilation.context.log.write(GRAFT_LOG_DEBUG, error.what());  // Measuring will judge it.
  }
}

}  // namespace

Builders::Builders(const PassContext& context, graft_cancellation cancellation, bool runs_here)
    : limit_{context.get<double>("tune.build_seconds"), GRAFT_BUILD_TIMEOUT},
      cancellation_(cancellation),
      runs_here_(runs_here) {
  while (workers_.size() < std::min(usable_cpu_count(), kMostWorkers))
    workers_.emplace_back(context);
}

std::vector<Built> Builders::build(const Task& task, const std::vector<Configuration>& configs) {
  std::vector<Built> built(configs.size());
  std::atomic<size_t> next = 0;
  const auto work = [&](Worker* worker) {
    for (size_t i = next++; i < configs.size(); i = next++)
      built[i] = build_on(*worker, task, configs[i]);
  };
  std::vector<std::future<void>> threads;
  for (Worker& worker : workers_) {
    if (threads.size() < configs.size())
      threads.push_back(std::async(std::launch::async, work, &worker));
  }
  for (std::future<void>& thread : threads) thread.get();
  throw_if_requested(cancellation_);
  return built;
}

Built Builders::build_on(Worker& worker, const Task& task, const Configuration& config) const {
  if (!worker.process.is_running()) worker.known_keys.clear();
  const bool is_new = worker.known_keys.insert(task.id.key).second;
  try {
    return worker.process
        .call(kBuildService,
              {part_of(task.id.backend), part_of(task.id.key), part_of(task.setting),
               part_of(task.space->to_text(config)), part_of(is_new ? to_text(task.graph) : ""),
               part_of(runs_here_ ? "here" : ""), RecordWriter().add(sizes).part()},
              limit_, cancellation_)
        .at(0);
  } catch (const Error& error) {
    // A codegen that declines a candidate has not failed, and the graph is no file of the user's.
    if (error.code() == GRAFT_UNSUPPORTED) return Error(GRAFT_INVALID_CANDIDATE, error.what());
    return error.code() == GRAFT_INVALID_INPUT ? Error(GRAFT_BUILD_ERROR, error.what()) : error;
  }
}

Service build_service() {
  return [graphs = std::map<std::string, Graph>()](const PassContext& context,
                                                   const Parts& request) mutable -> Parts {
    const auto text = [&](size_t part) { return as_text(request.at(part).bytes()); };
    const std::string key(text(1));
    if (!text(4).empty()) graphs[key] = parse_graph(text(4), plugin_ops(context));
    CandidateChooser chooser(key, std::string(text(2)), std::string(text(3)));
    const Compilation compilation{context, {}, {}, context.error_policy(), {}, &chooser};
    Graph graph = graphs.at(key);
    graph.set_evaluator(reference_evaluator(compilation));

    const Backend backend(compilation, context.registry->get(Kind::codegen, text(0)));
    Partition partition = backend.compile(graph);
    if (!chooser.was_asked)
      throw internal_error(
          "given the task's nodes and setting, the codegen did not state it again");
    const auto sizes = RecordReader(request.at(6).bytes()).next<SymbolValues>();
    for (const graft_extent symbol : graph.symbols())
      partition.symbols.push_back(graph.extents().substitute(symbol, sizes));
    const Program program = program_of(std::move(partition), bind_symbols(graph, sizes));
    if (!text(5).empty()) warm_driver(compilation, program);
    return {part_of(artifact_bytes(program))};
  };
}

}  // namespace graft::host
