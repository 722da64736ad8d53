// Stating a tunable task in C++, from a codegen's `compile`. tuning.h states the rules.
//
//   const graft::Dims values = graft::Tuning(payload.tuning()).choose({
//       .name = "relu", .inputs = node.inputs(), .outputs = node.outputs(),
//       .knobs = {graft::Knob::number("unroll", 4, {1, 2, 4, 8})}});
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>

#include "graft/cxx/node.hpp"
#include "graft/tuning.h"

namespace graft {

// Its value is a number: the number itself, 0 or 1 for a flag, or the index of a label.
struct Knob {
  std::string name;
  graft_knob_kind kind = GRAFT_KNOB_NUMBER;
  int64_t preset = 0;
  Dims values;
  std::vector<std::string> labels;

  // `values` may come in any order, and need not have the default among them.
  static Knob number(std::string name, int64_t preset, Dims values) {
    values.push_back(preset);
    std::ranges::sort(values);
    values.erase(std::unique(values.begin(), values.end()), values.end());
    return {std::move(name), GRAFT_KNOB_NUMBER, preset, std::move(values)};
  }
  static Knob flag(std::string name, bool preset) {
    return {std::move(name), GRAFT_KNOB_FLAG, preset, {0, 1}};
  }
  static Knob label(std::string name, int64_t preset, std::vector<std::string> labels) {
    Dims indices;
    for (int64_t i = 0; i < std::ssize(labels); ++i) indices.push_back(i);
    return {std::move(name), GRAFT_KNOB_LABEL, preset, std::move(indices), std::move(labels)};
  }
};

using Features = std::vector<double>;
// Takes a value for each knob, and yields nothing if they are invalid together. It outlives the
// compile, so it has to own what it reads.
using Assessor = std::function<std::optional<Features>(const Dims& values)>;

struct Task {
  std::string name;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  std::string setting;
  std::vector<Knob> knobs;
  Assessor assess;  // Optional.
  bool is_idle = false;
};

inline Dims presets_of(const std::vector<Knob>& knobs) {
  Dims values;
  for (const Knob& knob : knobs) values.push_back(knob.preset);
  return values;
}

namespace detail {

struct KeptSpace {
  std::vector<Knob> knobs;
  Assessor assessor;
  size_t feature_count = 0;

  Dims values_at(const uint32_t* config) const {
    Dims values;
    for (size_t i = 0; i < knobs.size(); ++i) values.push_back(knobs[i].values[config[i]]);
    return values;
  }

  static int32_t assess(void* data, const uint32_t* config, double* features) noexcept try {
    const KeptSpace& space = *static_cast<const KeptSpace*>(data);
    const std::optional<Features> found = space.assessor(space.values_at(config));
    if (!found || found->size() != space.feature_count) return 0;
    if (features) std::ranges::copy(*found, features);
    return 1;
  } catch (...) {
    return 0;
  }
};

}  // namespace detail

class Tuning {
 public:
  explicit Tuning(graft_tuning* tuning = nullptr) : tuning_(tuning) {}

  // If not, `choose` yields the defaults, and need not be called.
  bool is_active() const { return tuning_ != nullptr; }
  bool needs_payload() const { return !tuning_ || tuning_->needs_payload; }
  std::optional<std::string_view> candidate_setting() const {
    if (!tuning_ || !tuning_->is_candidate) return std::nullopt;
    return view(tuning_->setting);
  }

  // The values at which the partition's symbols are tuned, or null.
  const int64_t* symbols() const {
    return tuning_ && tuning_->size > offsetof(graft_tuning, symbols) ? tuning_->symbols : nullptr;
  }

  // A value for each knob.
  Dims choose(const Task& task) const {
    if (!tuning_) return presets_of(task.knobs);
    std::vector<std::vector<graft_str>> labels(task.knobs.size());
    std::vector<graft_knob> knobs;
    for (const Knob& knob : task.knobs) {
      std::vector<graft_str>& own = labels[knobs.size()];
      for (const std::string& label : knob.labels) own.push_back(borrow(label));
      const auto preset = std::ranges::find(knob.values, knob.preset) - knob.values.begin();
      knobs.push_back({sizeof(graft_knob), borrow(knob.name), knob.kind,
                       static_cast<uint32_t>(knob.values.size()), static_cast<uint32_t>(preset),
                       knob.values.data(), own.data()});
    }
    std::vector<const graft_knob*> listed;
    listed.reserve(knobs.size());
    for (const graft_knob& knob : knobs) listed.push_back(&knob);
    const std::vector<graft_value> inputs = detail::ids_of(task.inputs);
    const std::vector<graft_value> outputs = detail::ids_of(task.outputs);
    std::vector<uint32_t> config(knobs.size());
    detail::KeptSpace kept{task.knobs, task.assess};
    if (task.assess)
      kept.feature_count = task.assess(presets_of(task.knobs)).value_or(Features()).size();

    const graft_space space{sizeof space,
                            listed.data(),
                            knobs.size(),
                            kept.feature_count,
                            new detail::KeptSpace(kept),
                            task.assess ? detail::KeptSpace::assess : nullptr,
                            [](void* data) { delete static_cast<detail::KeptSpace*>(data); }};
    const graft_task stated{sizeof stated,  borrow(task.name), inputs.data(),        inputs.size(),
                            outputs.data(), outputs.size(),    borrow(task.setting), &space,
                            task.is_idle};
    if (const graft_code code = tuning_->choose(tuning_, &stated, config.data()))
      throw Error(code, concat("the host refused the task '", task.name, "'"));
    return kept.values_at(config.data());
  }

 private:
  graft_tuning* tuning_;
};

}  // namespace graft
