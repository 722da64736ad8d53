// What the bundled strategies share: a memory of what was tried, and ways to find what was not.
#pragma once

#include <limits>
#include <random>
#include <set>

#include "graft/search.hpp"

namespace graft::strategies {

using Configurations = std::vector<Configuration>;

class History {
 public:
  explicit History(const Space& space) : space_(space) { tried_.insert(space.defaults()); }

  const Space& space() const { return space_; }

  bool is_new(const Configuration& config) const {
    return !tried_.contains(config) && space_.is_valid(config);
  }
  // Adds it to the proposals, if it is new.
  bool take(const Configuration& config, Configurations& proposals) {
    if (!is_new(config)) return false;
    proposals.push_back(*tried_.insert(config).first);
    return true;
  }

  void observe(const Observation& seen) {
    tried_.insert(seen.config);
    if (seen.code == GRAFT_INVALID_CANDIDATE) return;
    std::erase_if(ranking_, [&](const auto& entry) { return entry.second == seen.config; });
    ranking_.emplace(seen.code == GRAFT_OK ? seen.milliseconds : kFailed, seen.config);
  }

  static constexpr double kFailed = std::numeric_limits<double>::infinity();
  // By rising time.
  const std::set<std::pair<double, Configuration>>& ranking() const { return ranking_; }

 private:
  Space space_;
  std::set<Configuration> tried_;
  std::set<std::pair<double, Configuration>> ranking_;
};

// Goes through all configurations once, from any of them on. The first knob turns fastest.
class Odometer {
 public:
  Odometer(const Space& space, const Configuration& start)
      : space_(space), start_(start), next_(start) {}

  void fill(History& history, size_t most, Configurations& proposals) {
    // Gives up on a stretch in which nothing is valid.
    constexpr int kMostMisses = 1 << 20;
    for (int misses = 0; !is_through_ && proposals.size() < most && misses < kMostMisses; advance())
      misses = history.take(next_, proposals) ? 0 : misses + 1;
  }

 private:
  void advance() {
    for (size_t i = 0; i < next_.size(); ++i) {
      next_[i] = (next_[i] + 1) % space_.knobs()[i].value_count;
      if (next_[i] != start_[i]) return;
    }
    is_through_ = true;
  }

  Space space_;
  Configuration start_;
  Configuration next_;
  bool is_through_ = false;
};

// The standard's distributions differ between libraries, and a seed should not.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  uint32_t below(size_t bound) { return static_cast<uint32_t>(engine_() % bound); }

  Configuration configuration(const Space& space) {
    Configuration config;
    for (const graft_knob& knob : space.knobs()) config.push_back(below(knob.value_count));
    return config;
  }

  // Falls short only once the space is used up.
  void fill(History& history, size_t most, Configurations& proposals) {
    constexpr int kMostMisses = 1000;
    for (int misses = 0; proposals.size() < most && misses < kMostMisses;)
      misses = history.take(configuration(history.space()), proposals) ? 0 : misses + 1;
    Odometer(history.space(), configuration(history.space())).fill(history, most, proposals);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace graft::strategies
