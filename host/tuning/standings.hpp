// How a task's candidates compare as kernels of the whole model, over many rounds.
#pragma once

#include <map>

#include "choices/task.hpp"

namespace graft::host {

using Times = std::map<Configuration, double>;

class Standings {
 public:
  Standings(Configuration incumbent, Configuration leader)
      : incumbent_(std::move(incumbent)), leader_(std::move(leader)) {}

  const Configuration& leader() const { return leader_; }

  // Those with the best chance to beat the leader, given the candidates' times alone.
  std::vector<Configuration> challengers(const Times& alone, size_t most) const;
  // `shares` are challengers' times over the leader's. Returns whether another leads now.
  bool add_round(const Times& shares);
  // Its time over the leader's; nothing if it has been in no round.
  std::optional<double> share_of(const Configuration& config) const;

 private:
  struct Rating {
    double lag = 0;  // The logarithm of its time over the leader's.
    int rounds = 0;
  };

  void fit_ratings();
  double least_lag(const Configuration& config, double share_alone) const;

  Configuration incumbent_;
  Configuration leader_;
  std::vector<Times> rounds_;  // Logarithms, each round's from its own origin.
  std::map<Configuration, Rating> ratings_;
};

}  // namespace graft::host
