// Rounds in which candidates that passed their trials compete as kernels of the whole model. One
// compile serves all tasks, and rounds that lie minutes apart meet the machine in different states.
#include "tuning/tuner.hpp"

namespace graft::host {
namespace {

// Each is a whole model in the worker's memory.
constexpr size_t kChallengers = 4;
constexpr uint64_t kTurns = 9;
// Of a round's time, for trials around the new leaders.
constexpr double kShareOfSearch = 0.5;
constexpr double kFailureAsShare = 8;

}  // namespace

void Tuner::hold_rounds(Contenders& winners) {
  for (Study& study : studies_) {
    if (!study.is_timed_in_model()) {
      study.is_done = true;  // Nothing would confirm what it finds.
      continue;
    }
    const auto won = winners.find(&study);
    study.standings.emplace(study.task.incumbent,
                            won == winners.end() ? study.task.incumbent : won->second.front());
  }

  double round_seconds = seconds_to_confirm(false);
  const auto has_time = [&] { return seconds_spent() + (1.5 * round_seconds) < options_.seconds; };
  while (has_time()) {
    const double start = seconds_spent();
    const bool was_held = hold_round(winners);
    if (was_held) round_seconds = seconds_spent() - start;
    for (Study& study : studies_) {
      if (study.standings) winners[&study] = {study.standings->leader()};
    }

    const uint64_t proposed = proposed_;
    const double end = seconds_spent() + (kShareOfSearch * round_seconds);
    search_while([&] { return has_time() && (proposed_ == proposed || seconds_spent() < end); });
    if (!was_held && proposed_ == proposed) break;
  }
  std::erase_if(winners, [](const auto& entry) {
    return entry.second.front() == entry.first->task.incumbent;
  });
}

// False if there are no challengers, or the leaders' model fails.
bool Tuner::hold_round(const Contenders& leaders) {
  Contenders challengers;
  size_t ranks = 0;
  for (Study& study : studies_) {
    if (!study.standings) continue;
    std::vector<Configuration> configs = study.standings->challengers(study.times(), kChallengers);
    ranks = std::max(ranks, configs.size());
    if (!configs.empty()) challengers[&study] = std::move(configs);
  }
  if (ranks == 0) return false;

  Contenders field = challengers;
  field.insert(leaders.begin(), leaders.end());
  const std::optional<Timings> timings =
      compare_in_model(model_with(leaders, 0), field, ranks, kTurns);
  if (!timings) return false;

  for (const auto& [study, configs] : challengers) {
    const Series leaders_times = time_in(timings->front(), study->task);
    Times shares;
    for (size_t rank = 0; rank < configs.size(); ++rank) {
      const Series times = time_in((*timings)[rank + 1], study->task);
      shares[configs[rank]] =
          times.empty() ? kFailureAsShare : quantile(ratios_of(times, leaders_times), 0.5);
    }
    if (study->standings->add_round(shares)) study->restart_search();
  }
  return true;
}

}  // namespace graft::host
