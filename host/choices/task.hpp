// Tunable tasks, as codegens state them. tuning.h has the rules.
#pragma once

#include "context/call.hpp"
#include "graft/tuning.h"
#include "graph/graph.hpp"

namespace graft::host {

// For each knob, the index of its value.
using Configuration = std::vector<uint32_t>;

// A codegen's space, copied so that it can be kept and lent to strategies.
class Space : public graft_space {
 public:
  // Throws `internal` if it is malformed. It takes over `stated.data` in any case.
  explicit Space(const graft_space& stated);
  Space(const Space&) = delete;
  Space& operator=(const Space&) = delete;

  std::span<const graft_knob> all_knobs() const { return knobs_; }
  const Configuration& defaults() const { return defaults_; }
  bool is_in_range(const uint32_t* config) const;
  bool is_among_plans() const {
    return std::ranges::count(knobs_, GRAFT_KNOB_LABEL, &graft_knob::kind) == std::ssize(knobs_);
  }
  bool is_valid(const Configuration& config) const { return assess(data, config.data(), nullptr); }

  // As JSON: 4, true or "2x2"; and {"rows":4,"prefetch":true}, which is how records hold it.
  std::string value_text(size_t knob, uint32_t index) const;
  std::string to_text(const Configuration& config) const;
  // Nothing unless the text names just these knobs, with values that are valid.
  std::optional<Configuration> parse(std::string_view text) const;

 private:
  struct Stored {
    std::string name;
    Dims numbers;
    Names labels;
    std::vector<graft_str> label_views;
  };

  void copy(const graft_knob& stated, Stored& stored);

  std::shared_ptr<void> owned_;
  decltype(graft_space::assess) assess_;
  std::vector<Stored> stored_;
  std::vector<graft_knob> knobs_;
  std::vector<const graft_knob*> listed_;
  Configuration defaults_;
};

// What records are filed under.
struct TaskId {
  std::string key;  // A digest of its nodes, name and setting.
  std::string backend;
  std::string version;  // Of the codegen.
  std::string device;   // The codegen's fingerprint.

  static auto members(auto& it) { return std::tie(it.key, it.backend, it.version, it.device); }
  auto operator<=>(const TaskId&) const = default;
};

struct Task {
  TaskId id;
  std::string name;
  std::string setting;
  std::shared_ptr<const Space> space;
  Graph graph;           // Its nodes alone.
  Names sources;         // Of those nodes in the model.
  bool is_idle = false;  // At the chooser's sizes, or for want of them.
};

// Sets the knobs of each task that a compile meets.
class Chooser {
 public:
  virtual ~Chooser() = default;
  virtual Configuration choose(const Task& task) = 0;
  // For the cache's key: covers all that it can change of a compile or its messages.
  virtual std::string digest() const { throw unsupported("the knobs are not from a database"); }

  bool needs_payload = true;
  std::optional<std::string> candidate_setting;
  std::optional<SymbolValues> sizes;  // Of open dimensions, while tuning.
};

// What one call of a codegen's `compile` states its tasks to.
class TaskDesk : public graft_tuning {
 public:
  TaskDesk(Chooser& chooser, const Extension& codegen, std::string fingerprint,
           const Graph& partition);

  graft_tuning* lend_to(const graft_call* call) {
    call_ = call;
    return this;
  }

 private:
  Configuration settle(const graft_task& stated) const;

  Chooser& chooser_;
  const Graph& partition_;
  TaskId id_;
  Dims symbols_;
  const graft_call* call_ = nullptr;
};

}  // namespace graft::host
