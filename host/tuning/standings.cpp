#include "tuning/standings.hpp"

#include <cmath>
#include <numeric>
#include <ranges>
#include <set>

namespace graft::host {
namespace {

// Alone, a kernel finds other data in the caches than its neighbours in the model leave there. That
// can reverse a difference of this much.
constexpr double kSlowestAlone = 1.25;
// How far one round may be off. It is mostly what else the machine does, which changes slowly.
constexpr double kDoubt = 0.04;
constexpr int kMostRounds = 6;
// Among so many, some win once by luck.
constexpr int kRoundsToLead = 2;
constexpr double kMarginToLead = 0.02;
constexpr int kFittingSteps = 30;

bool are_neighbours(const Configuration& a, const Configuration& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0, std::plus(),
                               std::not_equal_to()) == 1;
}

}  // namespace

std::vector<Configuration> Standings::challengers(const Times& alone, size_t most) const {
  if (alone.empty()) return {};
  const double best = std::ranges::min(std::views::values(alone));
  std::set<std::pair<double, Configuration>> by_chance;
  for (const auto& [config, time] : alone) {
    if (const double lag = least_lag(config, time / best); config != leader_ && lag < 0)
      by_chance.emplace(lag, config);
  }
  std::vector<Configuration> configs;
  for (const auto& [lag, config] : by_chance) {
    if (configs.size() < most) configs.push_back(config);
  }
  return configs;
}

// An optimist's estimate. Before its first round, the time alone has to do.
double Standings::least_lag(const Configuration& config, double share_alone) const {
  const auto found = ratings_.find(config);
  if (found == ratings_.end()) {
    const double slowest = std::log(kSlowestAlone) * (are_neighbours(config, leader_) ? 2 : 1);
    return 1.5 * kDoubt * (std::log(share_alone) / slowest - 1);
  }
  // To lose what the user had is worse than to miss a gain.
  const int benefit = config == incumbent_ ? 2 : 1;
  const auto [lag, rounds] = found->second;
  return rounds < benefit * kMostRounds ? lag - (benefit * kDoubt / std::sqrt(rounds)) : 0;
}

bool Standings::add_round(const Times& shares) {
  Times& round = rounds_.emplace_back(Times{{leader_, 0}});
  for (const auto& [config, share] : shares) round[config] = std::log(share);
  for (const auto& [config, lag] : round) ++ratings_[config].rounds;
  fit_ratings();

  const Configuration former = leader_;
  double least = 0;
  for (const auto& [config, rating] : ratings_) {
    const double most_lag = rating.lag + (kMarginToLead / std::sqrt(rating.rounds));
    if (rating.rounds >= kRoundsToLead && most_lag < least) {
      least = most_lag;
      leader_ = config;
    }
  }
  const double origin = ratings_[leader_].lag;
  for (auto& [config, rating] : ratings_) rating.lag -= origin;
  return leader_ != former;
}

// Least squares, in which each result is the candidate's lag plus its round's origin. So candidates
// that never met are compared by way of those that met both.
void Standings::fit_ratings() {
  for (int step = 0; step < kFittingSteps; ++step) {
    Times sums;
    for (const Times& round : rounds_) {
      double origin = 0;
      for (const auto& [config, result] : round)
        origin += (result - ratings_[config].lag) / static_cast<double>(round.size());
      for (const auto& [config, result] : round) sums[config] += result - origin;
    }
    const double leaders = sums[leader_] / ratings_[leader_].rounds;
    for (auto& [config, rating] : ratings_) rating.lag = (sums[config] / rating.rounds) - leaders;
  }
}

std::optional<double> Standings::share_of(const Configuration& config) const {
  const auto found = ratings_.find(config);
  return found == ratings_.end() ? std::nullopt : std::optional(std::exp(found->second.lag));
}

}  // namespace graft::host
