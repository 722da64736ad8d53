// Simulated annealing: a walk from neighbour to neighbour, which takes a step for the worse less
// and less often.
#include <cmath>
#include <random>
#include <set>

#include "graft/search.hpp"

namespace {

class Annealing {
 public:
  Annealing(const graft::Space& space, uint64_t seed, const graft::Context& context)
      : space_(space),
        random_(seed),
        temperature_(context.get_float("annealing.temperature")),
        here_(space.defaults()),
        tried_{here_} {}

  std::vector<graft::Configuration> propose(size_t most) {
    constexpr int kAttemptsForEachStep = 50;
    constexpr int kMostSteps = 8;
    std::vector<graft::Configuration> proposals;
    // Where all neighbours are known, it looks further.
    for (int attempt = 0; attempt < kMostSteps * kAttemptsForEachStep && proposals.size() < most;
         ++attempt) {
      graft::Configuration config = here_;
      for (int step = 0; step <= attempt / kAttemptsForEachStep; ++step) move_one_knob(config);
      if (space_.is_valid(config) && tried_.insert(config).second) proposals.push_back(config);
    }
    return proposals;
  }

  void observe(const graft::Observation& seen) {
    constexpr double kCooling = 0.95;
    tried_.insert(seen.config);
    if (seen.code != GRAFT_OK) return;
    const double loss = (seen.milliseconds / time_here_) - 1;
    if (loss < 0 || std::generate_canonical<double, 53>(random_) < std::exp(-loss / temperature_)) {
      here_ = seen.config;
      time_here_ = seen.milliseconds;
    }
    temperature_ *= kCooling;
  }

 private:
  // Numbers have neighbours, and labels have no order.
  void move_one_knob(graft::Configuration& config) {
    const size_t index = random_() % config.size();
    const graft_knob& knob = space_.knobs()[index];
    if (knob.kind != GRAFT_KNOB_NUMBER) {
      config[index] = random_() % knob.value_count;
    } else if (random_() % 2 == 0) {
      config[index] = std::min(config[index] + 1, knob.value_count - 1);
    } else if (config[index] > 0) {
      --config[index];
    }
  }

  graft::Space space_;
  std::mt19937_64 random_;
  double temperature_;
  graft::Configuration here_;
  double time_here_ = INFINITY;
  std::set<graft::Configuration> tried_;
};

}  // namespace

GRAFT_PLUGIN(R"({
  "name": "annealing",
  "version": "1.0",
  "description": "Simulated annealing",
  "provides": [{"kind": "search"}],
  "config": [{"key": "annealing.temperature", "default": 0.2,
              "help": "At first, a step that loses this share of the speed is taken one time in e"}]
})",
             graft::search<Annealing>("annealing"))
