// The tuner's search: it spends the budget on the tasks in which the model's time goes.
#include <limits>

#include "tuning/tuner.hpp"

namespace graft::host {
namespace {

constexpr size_t kLeastBatch = 4;
// Enough to keep other machines busy, and few enough for the strategy to learn as it goes.
constexpr size_t kMostOutstanding = 16;
// A strategy that proposes this many known or invalid configurations in a row has nothing new.
constexpr int kMostRepeats = 1000;

// The best time as a share of the default's; 1 while either is unknown.
double progress_of(const Study& study) {
  const double start = study.time_of(study.task.space->defaults());
  return start > 0 ? study.best_time() / start : 1;
}

// Measured whatever the strategy: also what has helped a namesake, or a task that is far ahead.
std::vector<Configuration> starting_points(const Study& study, const std::list<Study>& all) {
  std::vector<Configuration> configs{study.task.incumbent, study.task.space->defaults()};
  for (const Study& other : all) {
    const double bar = other.task.name == study.task.name ? 0.95 : 0.7 * progress_of(study);
    if (other.task.id.backend != study.task.id.backend || progress_of(other) >= bar) continue;
    const std::string best = other.task.space->to_text(other.ranking().front());
    if (const auto config = study.task.space->parse(best)) configs.push_back(*config);
  }
  return configs;
}

// Time for each trial so far, so that a task's trials grow in proportion to its time.
double priority_of(const Study& study) {
  const size_t tried = study.results.size() + study.pending.size();
  const double share = study.share();
  if (share == 0 && tried == 0) return std::numeric_limits<double>::infinity();
  constexpr double kGuessedMilliseconds = 1;
  return (share > 0 ? share : kGuessedMilliseconds) / static_cast<double>(tried + kLeastBatch);
}

// A later run may find the device or the machine in better shape.
bool is_worth_retrying(graft_code code) {
  return code != GRAFT_OK && code != GRAFT_BUILD_ERROR && !condemns(code);
}

}  // namespace

void Tuner::search() {
  search_start_ = seconds_spent();
  for (Study& study : studies_) read_records(study);
  show_progress("searching");
  while ((options_.trials == 0 || proposed_ < options_.trials) && has_time_to_search()) {
    throw_if_requested(compilation_.cancellation);
    Study* study = runner_.outstanding() < kMostOutstanding ? pick() : nullptr;
    if (study) {
      const size_t batch = std::max(kLeastBatch, builders_.count());
      try_out(*study, propose(*study, options_.trials > 0
                                          ? std::min<size_t>(batch, options_.trials - proposed_)
                                          : batch));
    } else if (runner_.outstanding() > 0) {
      runner_.collect();
    } else {
      break;
    }
  }
  while (runner_.outstanding() > 0) runner_.collect();
  search_seconds_ += seconds_spent() - search_start_;
}

bool Tuner::has_time_to_search() const {
  if (options_.seconds == 0 || proposed_ == 0) return true;
  const double reserve = std::min(seconds_to_confirm(), (deadline_ - search_start_) / 2);
  return seconds_spent() + std::max(0.0, reserve) < deadline_;
}

Study* Tuner::pick() {
  Study* picked = nullptr;
  double highest = 0;
  for (Study& study : studies_) {
    if (study.is_done || study.is_waiting) continue;
    if (const double priority = priority_of(study); !picked || priority > highest) {
      picked = &study;
      highest = priority;
    }
  }
  return picked;
}

// Also picks up what another tuner has added since.
void Tuner::read_records(Study& study) {
  for (const Trial& trial : database_.trials_after(study.trial_id, study.last_row)) {
    const std::optional<Configuration> config = study.task.space->parse(trial.knobs);
    if (!config || is_worth_retrying(trial.code)) continue;
    if (trial.code == GRAFT_OK && !(trial.milliseconds > 0)) continue;
    const Result result{trial.code, trial.milliseconds};
    const auto [known, is_new] = study.results.try_emplace(*config, result);
    if (!is_new && (!condemns(trial.code) || known->second.code == trial.code)) continue;
    known->second = result;
    study.untold.emplace_back(*config, result);
  }
}

std::vector<Configuration> Tuner::propose(Study& study, size_t most) {
  read_records(study);
  std::vector<Configuration> batch;
  for (const Configuration& given : starting_points(study, studies_)) {
    if (batch.size() < most && !study.results.contains(given) && study.pending.insert(given).second)
      batch.push_back(given);
  }
  try {
    ask_strategy(study, most, batch);
    compilation_.policy.succeeded(strategy_.plugin_name());
  } catch (const Error& error) {
    study.is_done = true;
    report(strategy_, strategy_.blame(error),
           concat("the task '", study.task.name, "' keeps its best so far"));
  }
  if (study.is_done) study.strategy.reset();
  proposed_ += batch.size();
  return batch;
}

void Tuner::ask_strategy(Study& study, size_t most, std::vector<Configuration>& batch) {
  const Space& space = *study.task.space;
  if (!study.strategy) {
    const Bytes key = bytes_of(study.task.id.key);
    study.strategy.emplace(context_, strategy_, compilation_.cancellation, space,
                           options_.seed ^ checksum({&key, 1}));
  }
  for (int repeats = 0; batch.size() < most;) {
    for (const auto& [config, result] : std::exchange(study.untold, {}))
      study.strategy->observe(config, result.code, result.milliseconds);

    const std::vector<Configuration> proposals = study.strategy->propose(most - batch.size());
    if (proposals.empty() || repeats >= kMostRepeats) {
      (study.pending.empty() ? study.is_done : study.is_waiting) = true;
      return;
    }
    for (const Configuration& config : proposals) {
      ++repeats;
      if (const auto known = study.results.find(config); known != study.results.end()) {
        study.untold.emplace_back(*known);
      } else if (!space.is_valid(config)) {
        study.untold.emplace_back(config, Result{GRAFT_INVALID_CANDIDATE});
      } else if (study.pending.insert(config).second) {
        batch.push_back(config);
        repeats = 0;
      }
    }
  }
}

void Tuner::try_out(Study& study, const std::vector<Configuration>& batch) {
  const std::vector<Built> built = builders_.build(study.task, batch);
  for (size_t i = 0; i < batch.size(); ++i) {
    if (const Error* error = std::get_if<Error>(&built[i])) {
      conclude(study, batch[i], {{{error->code(), error->what()}}});
      continue;
    }
    Parts artifacts{std::get<Constant>(built[i])};
    if (batch[i] == study.task.incumbent) {
      study.yardstick = built[i];
    } else {
      if (!study.yardstick)
        study.yardstick = builders_.build(study.task, {study.task.incumbent})[0];
      if (const auto* other = std::get_if<Constant>(&*study.yardstick)) artifacts.push_back(*other);
    }
    runner_.submit(job_for(study, std::move(artifacts)),
                   [this, &study, config = batch[i]](const Outcome& outcome) {
                     conclude(study, config, outcome);
                   });
  }
}

void Tuner::conclude(Study& study, const Configuration& config, const Outcome& outcome) {
  const Timing& timing = outcome.timings[0];
  throw_if_machine_failed({timing.code, timing.message});
  // Noise only ever adds time, so the faster turns are the truer ones. A machine's speed may drift
  // by more than knobs matter, so a time is the incumbent's, times the ratio of the two in turn.
  Result result{timing.code, quantile(timing.total, 0.25)};
  if (const double unit = study.time_of(study.task.incumbent);
      unit > 0 && timing.code == GRAFT_OK && outcome.timings.back().code == GRAFT_OK)
    result.milliseconds =
        unit * quantile(ratios_of(timing.total, outcome.timings.back().total), 0.5);
  database_.add_trial(
      study.trial_id, study.task.name,
      {study.task.space->to_text(config), result.code, result.milliseconds, timing.message});
  study.results[config] = result;
  study.untold.emplace_back(config, result);
  study.pending.erase(config);
  study.is_waiting = false;
  ++study.trials;
  ++summary_.trials;
  summary_.failed_trials += timing.code != GRAFT_OK;
  trial_seconds_ =
      (search_seconds_ + seconds_spent() - search_start_) / static_cast<double>(summary_.trials);

  const std::string subject =
      concat("the candidate ", study.task.space->to_text(config), " of '", study.task.name, "'");
  if (timing.code == GRAFT_OK)
    context_.log.write(GRAFT_LOG_DEBUG, concat(subject, " takes ", study.time_of(config), " ms"));
  judge(study, subject, timing, outcome.is_runners_fault);
  show_progress("searching");
}

}  // namespace graft::host
