// Writing a search strategy in C++: a class with these members. search.h states what each does.
//
//   Strategy(const graft::Space&, uint64_t seed, const graft::Context&);
//   std::vector<graft::Configuration> propose(size_t most);
//   void observe(const graft::Observation&);
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graft/cxx/plugin.hpp"
#include "graft/search.h"

namespace graft {

// For each knob, the index of its value.
using Configuration = std::vector<uint32_t>;

// A cheap handle, valid for the life of the strategy.
class Space {
 public:
  explicit Space(const graft_space* space)
      : space_(space), knobs_(std::make_shared<std::vector<graft_knob>>()) {
    for (const graft_knob* knob : std::span(space->knobs, space->knob_count))
      knobs_->push_back(*knob);
  }

  std::span<const graft_knob> knobs() const { return *knobs_; }

  Configuration defaults() const {
    Configuration config;
    for (const graft_knob& knob : knobs()) config.push_back(knob.default_index);
    return config;
  }

  bool is_valid(const Configuration& config) const {
    return space_->assess(space_->data, config.data(), nullptr) != 0;
  }

  // Of a valid configuration.
  std::vector<double> features(const Configuration& config) const {
    std::vector<double> numbers(space_->feature_count);
    space_->assess(space_->data, config.data(), numbers.data());
    return numbers;
  }

 private:
  const graft_space* space_;
  std::shared_ptr<std::vector<graft_knob>> knobs_;
};

struct Observation {
  Configuration config;
  graft_code code = GRAFT_OK;
  double milliseconds = 0;
};

template <class Strategy>
Provided search(std::string_view name) {
  struct Instance {
    size_t knob_count;
    Strategy strategy;
  };
  static constexpr graft_search kTable{
      .size = sizeof(graft_search),
      .data = nullptr,
      .create =
          [](void*, const graft_call* call, const graft_space* space, uint64_t seed, void** self) {
            return guard(call, [&] {
              *self = new Instance{space->knob_count, Strategy(Space(space), seed, Context(call))};
            });
          },
      .destroy = detail::destroy_instance<Instance>,
      .propose =
          [](void* self, const graft_call* call, uint64_t most, uint32_t* configs,
             uint64_t* count) {
            return guard(call, [&] {
              auto& [knob_count, strategy] = *static_cast<Instance*>(self);
              *count = 0;
              for (const Configuration& config : strategy.propose(most)) {
                if (*count == most || config.size() != knob_count)
                  throw internal_error("it proposed too many configurations, or a malformed one");
                std::ranges::copy(config, configs + (*count)++ * knob_count);
              }
            });
          },
      .observe =
          [](void* self, const graft_call* call, const graft_observation* const* observations,
             uint64_t count) {
            return guard(call, [&] {
              auto& [knob_count, strategy] = *static_cast<Instance*>(self);
              for (const graft_observation* seen : std::span(observations, count)) {
                strategy.observe(
                    {{seen->config, seen->config + knob_count}, seen->code, seen->milliseconds});
              }
            });
          }};
  return {GRAFT_SEARCH_INTERFACE, name, &kTable};
}

}  // namespace graft
