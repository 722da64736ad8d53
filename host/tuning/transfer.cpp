#include "tuning/transfer.hpp"

namespace graft::host {
namespace {

// The best time as a share of the default's; 1 while either is unknown.
double progress_of(const Study& study) {
  const double start = study.time_of(study.task.space->defaults());
  return start > 0 ? study.best_time() / start : 1;
}

// The task's times over the other's, if they are known to be about the same.
std::optional<double> scale_between(const Study& study, const Study& other) {
  constexpr double kMostUnlike = 1.3;
  if (&other == &study || other.task.name != study.task.name ||
      other.task.id.backend != study.task.id.backend)
    return std::nullopt;
  Series ratios;
  for (const auto& [theirs, time] : other.times()) {
    const std::optional<Configuration> own = study.task.space->same_as(*other.task.space, theirs);
    if (own && study.time_of(*own) > 0) ratios.push_back(study.time_of(*own) / time);
  }
  const double scale = quantile(ratios, 0.5);
  return scale < kMostUnlike && scale * kMostUnlike > 1 ? std::optional(scale) : std::nullopt;
}

}  // namespace

// Tasks of one name differ only in such things as their epilogues, so what has clearly helped one
// is likely to help the others. Any task with the same knobs that has gained far more is worth
// following too, and the one that knows most goes first.
std::vector<Configuration> starting_points(const Study& study, const std::list<Study>& all) {
  constexpr double kClearGain = 0.95;
  constexpr double kFarAhead = 0.7;
  const ModelTask& task = study.task;
  std::vector<Configuration> configs{task.incumbent, task.space->defaults()};
  std::optional<Configuration> lead;
  size_t most_results = 0;
  for (const Study& other : all) {
    if (other.task.id.backend != task.id.backend || progress_of(other) >= kClearGain) continue;
    std::optional<Configuration> config =
        task.space->nearest_to(*other.task.space, other.ranking().front());
    if (!config) continue;
    if (other.task.name == task.name) {
      configs.push_back(std::move(*config));
    } else if (progress_of(other) < kFarAhead * progress_of(study) &&
               other.results.size() > most_results) {
      lead = std::move(config);
      most_results = other.results.size();
    }
  }
  if (lead) configs.push_back(std::move(*lead));
  return configs;
}

void borrow_results(Study& study, const std::list<Study>& all) {
  for (const Study& other : all) {
    const std::optional<double> scale = scale_between(study, other);
    if (!scale) continue;
    for (const auto& [theirs, time] : other.times()) {
      const std::optional<Configuration> own = study.task.space->same_as(*other.task.space, theirs);
      if (own && !study.results.contains(*own) && !study.pending.contains(*own) &&
          study.borrowed.insert(*own).second)
        study.untold.emplace_back(*own, Result{GRAFT_OK, *scale * time});
    }
  }
}

}  // namespace graft::host
