// The one way by which a schedule's knobs reach the tuner. It knows which nodes the kernel at hand
// computes, and in which layouts.
#pragma once

#include <unordered_set>

#include "graft/tuning.hpp"
#include "kernelgen/fusion/grouping.hpp"
#include "kernelgen/plan/storage.hpp"

namespace graft::kernelgen {

class Tasks {
 public:
  // With `is_poor`, each knob's default is its first value instead of the cost model's.
  Tasks(const Graph& partition, Tuning tuning, bool is_poor, Plan& plan, Storage& storage)
      : tuning_(tuning),
        is_poor_(is_poor),
        plan_(plan),
        storage_(storage),
        symbols_(partition.symbols()) {}

  // Gives a candidate's inputs and result the layouts that they have in the model.
  void restore_setting(const Graph& partition);

  // The tasks that follow compute these groups. Only the last one's result is stored.
  void begin(const std::vector<const Group*>& groups);
  // The kernel at hand also does part of the work for this value.
  void add_output(Value value) { outputs_.push_back(value); }

  // A value for each knob, or nothing if the cost model's choice stands. Call it once the group's
  // result is allocated. `name` has to tell apart the choices made for one group.
  std::optional<Dims> choose(std::string name, std::vector<Knob> knobs, Assessor assess);
  // One of some plans for the same work, of which the first is the cost model's. It becomes part of
  // the setting of the tasks that follow.
  size_t decide(const std::string& subject, const std::vector<std::string>& labels);

 private:
  Dims state(std::string name, std::vector<Knob> knobs, Assessor assess = {});
  bool is_idle() const;
  bool is_inside(Value value);
  std::vector<Value> find_inputs();
  std::string describe_setting(std::vector<Value> values);

  Tuning tuning_;
  bool is_poor_;
  Plan& plan_;
  Storage& storage_;
  std::unordered_set<Node> current_;
  std::vector<Value> outputs_;
  Shape symbols_;
  std::string title_;
  std::string decisions_;
};

// As in `Machine`. A candidate's weights are as near as its model's.
bool has_near_weights(const Graph& partition, const Machine& machine, Tuning tuning);

inline size_t decide(Plan& plan, const std::string& subject,
                     const std::vector<std::string>& labels) {
  return plan.tasks && labels.size() > 1 ? plan.tasks->decide(subject, labels) : 0;
}

}  // namespace graft::kernelgen
