// A strategy proposes configurations of one task, and learns how they did. The host builds, checks,
// times and stores them.
#include <limits>
#include <random>
#include <set>

#include "graft/search.hpp"

namespace {

// Changes one or two knobs of the best configuration so far.
class HillClimber {
 public:
  HillClimber(const graft::Space& space, uint64_t seed, const graft::Context& /*context*/)
      : space_(space), random_(seed), best_(space.defaults()), tried_{best_} {}

  // Proposing none ends the search, once all results are in.
  std::vector<graft::Configuration> propose(size_t most) {
    std::vector<graft::Configuration> proposals;
    for (int attempt = 0; attempt < 200 && proposals.size() < most; ++attempt) {
      graft::Configuration config = best_;
      for (uint64_t changes = 1 + (random_() % 2); changes > 0; --changes) {
        const size_t knob = random_() % config.size();
        config[knob] = random_() % space_.knobs()[knob].value_count;
      }
      if (space_.is_valid(config) && tried_.insert(config).second) proposals.push_back(config);
    }
    return proposals;
  }

  // Results come in any order, and also for what it never proposed.
  void observe(const graft::Observation& seen) {
    tried_.insert(seen.config);
    if (seen.code != GRAFT_OK || seen.milliseconds >= best_time_) return;
    best_ = seen.config;
    best_time_ = seen.milliseconds;
  }

 private:
  graft::Space space_;
  std::mt19937_64 random_;
  graft::Configuration best_;
  double best_time_ = std::numeric_limits<double>::infinity();
  std::set<graft::Configuration> tried_;
};

}  // namespace

GRAFT_PLUGIN(R"({
  "name": "old-search",
  "version": "0.1.0",
  "description": "Tries random neighbours of the best configuration so far",
  "provides": [{"kind": "search"}]
})",
             graft::search<HillClimber>("old-search"))
