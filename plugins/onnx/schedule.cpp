#include "schedule.hpp"

#include <unordered_set>

#include "guards.hpp"

namespace graft::onnx {
namespace {

class Scheduler {
 public:
  Scheduler(const Body& body, Schedules& subgraphs)
      : body_(body), subgraphs_(subgraphs), states_(body.nodes.size()) {
    for (const Port& input : body.inputs) define(input.name, kNoNode);
    for (const auto& [name, tensor] : body.initializers) producers_.emplace(name, kNoNode);
    for (size_t index = 0; index < body.nodes.size(); ++index) {
      for (const std::string& output : body.nodes[index].outputs) define(output, index);
    }
  }

  Schedule run() {
    mark_needed();
    for (size_t index = 0; index < states_.size(); ++index) {
      if (states_[index].progress == Progress::kNeeded) place_after_producers(index);
    }
    return std::move(schedule_);
  }

 private:
  static constexpr size_t kNoNode = SIZE_MAX;

  enum class Progress { kUnused, kNeeded, kWaiting, kPlaced };
  struct State {
    Progress progress = Progress::kUnused;
    std::vector<size_t> producers;
  };

  void define(std::string_view name, size_t producer) {
    require(name.empty() || producers_.emplace(name, producer).second, "the name '", name,
            "' is defined twice");
  }

  // Notes who produces `name`, or that it comes from outside.
  void read(std::string_view name, std::vector<size_t>& producers) {
    if (name.empty()) return;
    const auto found = producers_.find(name);
    if (found == producers_.end()) {
      if (captured_.insert(name).second) schedule_.captures.push_back(name);
    } else if (found->second != kNoNode) {
      producers.push_back(found->second);
    }
  }

  void mark_needed() {
    std::vector<size_t> pending;
    for (const Port& output : body_.outputs) read(output.name, pending);
    while (!pending.empty()) {
      const ModelNode& node = body_.nodes[pending.back()];
      State& state = states_[pending.back()];
      pending.pop_back();
      if (state.progress != Progress::kUnused) continue;
      state.progress = Progress::kNeeded;
      for (const std::string& input : node.inputs) read(input, state.producers);
      for (const ModelAttribute& attribute : node.attributes) {
        if (!attribute.graph) continue;
        for (const std::string_view name : subgraphs_.of(*attribute.graph).captures)
          read(name, state.producers);
      }
      pending.insert(pending.end(), state.producers.begin(), state.producers.end());
    }
  }

  void place_after_producers(size_t root) {
    std::vector<size_t> path{root};
    while (!path.empty()) {
      State& state = states_[path.back()];
      state.progress = Progress::kWaiting;
      if (state.producers.empty()) {
        state.progress = Progress::kPlaced;
        schedule_.nodes.push_back(&body_.nodes[path.back()]);
        path.pop_back();
        continue;
      }
      const size_t producer = state.producers.back();
      state.producers.pop_back();
      if (states_[producer].progress == Progress::kWaiting)
        throw invalid_input(describe(body_.nodes[producer]), ": it depends on its own output");
      if (states_[producer].progress == Progress::kNeeded) path.push_back(producer);
    }
  }

  const Body& body_;
  Schedules& subgraphs_;
  std::vector<State> states_;
  std::unordered_map<std::string_view, size_t> producers_;
  std::unordered_set<std::string_view> captured_;
  Schedule schedule_;
};

}  // namespace

const Schedule& Schedules::of(const Body& body) {
  if (const auto found = known_.find(&body); found != known_.end()) return found->second;
  Schedule schedule = Scheduler(body, *this).run();
  return known_.emplace(&body, std::move(schedule)).first->second;
}

std::string describe(const ModelNode& node) {
  return concat("node '", node.name, "' (", node.type, ")");
}

}  // namespace graft::onnx
