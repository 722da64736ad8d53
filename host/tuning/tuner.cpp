#include "tuning/tuner.hpp"

#include <cmath>

#include "artifact/format.hpp"

namespace graft::host {
namespace {

constexpr double kDefaultSeconds = 300;
constexpr uint64_t kProfileTurns = 5;
constexpr uint64_t kTrialTurns = 7;
constexpr int kMostAttempts = 3;

// Ten times the error of the least exact schedule. A whole model adds up many of those.
constexpr double kTaskTolerance = 1e-4;
constexpr double kModelTolerance = 1e-3;

graft_tune_options with_defaults(graft_tune_options options) {
  if (!(options.seconds >= 0)) throw usage_error("the seconds to tune for are not a duration");
  if (options.strategy.length == 0) options.strategy = borrow(kDefaultStrategy);
  if (options.runner.length == 0) options.runner = borrow(kDefaultRunner);
  if (options.trials == 0 && options.seconds == 0) options.seconds = kDefaultSeconds;
  return options;
}

const Extension& codegen_of(const PassContext& context, const Task& task) {
  return context.registry->get(Kind::codegen, task.id.backend);
}

}  // namespace

std::vector<Configuration> Study::ranking() const {
  std::set<std::pair<double, Configuration>> by_time;
  for (const auto& [config, result] : results) {
    if (result.code == GRAFT_OK) by_time.emplace(result.milliseconds, config);
  }
  std::vector<Configuration> configs;
  configs.reserve(by_time.size());
  for (const auto& [time, config] : by_time) configs.push_back(config);
  return configs;
}

double Study::time_of(const Configuration& config) const {
  const auto found = results.find(config);
  return found == results.end() ? 0 : found->second.milliseconds;
}

double Study::best_time() const {
  const std::vector<Configuration> all = ranking();
  return all.empty() ? 0 : time_of(all.front());
}

double Study::share() const {
  if (model_ms == 0) return best_time() * static_cast<double>(task.count);
  const double incumbent = time_of(task.incumbent);
  return incumbent > 0 ? model_ms * best_time() / incumbent : model_ms;
}

Tuner::Tuner(const Optimized& optimized, const graft_tune_options& options, Database& database,
             std::chrono::steady_clock::time_point started)
    : compilation_(optimized.compilation),
      context_(compilation_.context),
      options_(with_defaults(options)),
      started_(started),
      database_(database),
      strategy_(context_.registry->get(Kind::search, view(options_.strategy))),
      runner_(context_, context_.registry->get(Kind::runner, view(options_.runner)),
              compilation_.cancellation),
      builders_(context_, compilation_.cancellation, view(options_.runner) == kDefaultRunner),
      workload_(optimized),
      cases_(workload_.cases({options.sizes, options.size_count})),
      summary_{strategy_.name(), runner_.extension().name()} {}

void Tuner::run() try {
  constexpr double kShareOfPlans = 0.4;
  for (; case_ < cases_.size(); ++case_) {
    builders_.sizes = cases_[case_];
    const double share = 1 / static_cast<double>(cases_.size() - case_);
    hold_round(true, kShareOfPlans * share);
    hold_round(false, share);
  }
  if (finished_.empty())
    context_.log.write(GRAFT_LOG_NOTICE, "no backend lists a tunable task in this model");
  if (summary_.trials > 0 && summary_.failed_trials == summary_.trials &&
      summary_.after_ms == summary_.before_ms) {
    throw Error(GRAFT_DEVICE_ERROR, concat("none of ", counted(summary_.trials, "trial"),
                                           " succeeded; the last failure: ",
                                           compilation_.policy.failures().back().message));
  }
} catch (...) {
  finished_.splice(finished_.end(), studies_);
  throw;
}

void Tuner::hold_round(bool among_plans, double share_of_time) {
  deadline_ = std::lerp(seconds_spent(), options_.seconds, share_of_time);
  list_tasks(among_plans);
  if (studies_.empty()) return;
  profile();
  search();
  confirm();
  for (Study& study : studies_) {
    study.sample.reset();
    study.yardstick.reset();
  }
  finished_.splice(finished_.end(), studies_);
}

void Tuner::list_tasks(bool among_plans) {
  show_progress("profiling");
  const double start = seconds_spent();
  if (!listed_ || listed_->sizes != cases_[case_]) {
    listed_.emplace().incumbents = &records_.emplace(database_, "");
    listed_->sizes = cases_[case_];
    incumbent_model_ = part_of(artifact_bytes(workload_.compile(*listed_)));
    compile_seconds_ = seconds_spent() - start;
  }
  for (const ModelTask& task : listed_->tasks) {
    if (codegen_of(context_, task).plugin().path().empty()) {
      throw unsupported("the codegen '", task.id.backend,
                        "' is part of the program, and worker processes need it as a file");
    }
    if (task.space->is_among_plans() != among_plans) continue;
    studies_.emplace_back(task, task.id).trial_id.key = key_at(task.id.key, cases_[case_]);
  }
}

double Tuner::seconds_spent() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count();
}

// Finds where the model's time goes. Without that, the tasks' own times have to do.
void Tuner::profile() {
  const double start = seconds_spent();
  Outcome outcome;
  while (true) {
    outcome = wait_for(job_for_model({incumbent_model_}, kProfileTurns, true, case_));
    // Zeros are always valid indices.
    if (outcome.timings[0].code != GRAFT_INVALID_INPUT || std::exchange(integer_, 0) == 0) break;
  }
  const Timing& timing = outcome.timings[0];
  judge(studies_.front(), "profiling the model", timing, outcome.is_runners_fault);
  model_ms_ = quantile(timing.total, 0.5);
  if (summary_.before_ms == 0) summary_.before_ms = summary_.after_ms = model_ms_;
  compile_seconds_ += (seconds_spent() - start) / 2;  // A driver may compile it when it is loaded.
  for (Study& study : studies_) study.model_ms = quantile(time_in(timing, study.task), 0.5);
}

// The time of the kernels that compute any of the task's nodes; empty if none says so.
Series Tuner::time_in(const Timing& model, const Task& task) {
  const auto is_own = [&](const std::string& source) { return contains(task.sources, source); };
  Series sum;
  for (const auto& [sources, series] : model.kernels) {
    if (!std::ranges::any_of(split(sources, ','), is_own)) continue;
    sum.resize(std::max(sum.size(), series.size()));
    for (size_t turn = 0; turn < series.size(); ++turn) sum[turn] += series[turn];
  }
  return sum;
}

Job Tuner::job_for(Study& study, Parts artifacts) {
  if (!study.sample) study.sample = workload_.sample_of(study.task, cases_[case_]);
  return {
      {.seconds = context_.get<double>("tune.run_seconds") * static_cast<double>(artifacts.size()),
       .turns = kTrialTurns,
       .turn_seconds = context_.get<double>("tune.turn_ms") / 1e3,
       .model_bytes = incumbent_model_.bytes().size(),
       .tolerance = kTaskTolerance + context_.tolerance_of_backend(study.task.id.backend)},
      *study.sample,
      std::move(artifacts)};
}

Job Tuner::job_for_model(Parts artifacts, uint64_t turns, bool times_kernels, size_t at) const {
  double tolerance = 0;
  size_t kernels = 0;
  for (const ModelTask& task : listed_->tasks) {
    tolerance = std::max(tolerance, context_.tolerance_of_backend(task.id.backend));
    kernels += task.count;
  }
  return {{.seconds = context_.get<double>("tune.run_seconds") *
                      static_cast<double>(artifacts.size() * (kernels + 1)),
           .turns = turns,
           .turn_seconds = context_.get<double>("tune.turn_ms") / 1e3,
           .times_kernels = times_kernels,
           .tolerance = kModelTolerance + tolerance},
          workload_.inputs(integer_, cases_[at]),
          std::move(artifacts)};
}

// Each task has its contender of that rank, or else its last.
Constant Tuner::model_with(const Contenders& contenders, size_t rank) {
  Lister lister;
  lister.incumbents = &*records_;
  for (const auto& [study, configs] : contenders) {
    lister.challengers[study->task.id] =
        study->task.space->to_text(configs[std::min(rank, configs.size() - 1)]);
  }
  return part_of(artifact_bytes(workload_.compile(lister)));
}

Outcome Tuner::wait_for(const Job& job) {
  Outcome outcome;
  runner_.submit(job, [&](const Outcome& arrived) { outcome = arrived; });
  while (runner_.outstanding() > 0) runner_.collect();
  return outcome;
}

// Nothing if the first artifact keeps failing. The others' failures are the caller's to judge.
std::optional<Timings> Tuner::measure(const Job& job, std::string_view subject) {
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    Outcome outcome = wait_for(job);
    judge(studies_.front(), subject, outcome.timings[0], outcome.is_runners_fault);
    if (outcome.timings[0].code == GRAFT_OK) return std::move(outcome.timings);
  }
  return std::nullopt;
}

void Tuner::report(const Extension& culprit, const Error& error, std::string_view recovery) {
  if (error.code() != GRAFT_CANCELLED) ++summary_.errors.at(error.code());
  compilation_.policy.failed(culprit.plugin_name(), error, recovery);
}

// A backend has succeeded only once its code has run, so builds do not hide a failing device.
void Tuner::judge(const Study& study, std::string_view subject, const Timing& timing,
                  bool is_runners_fault) {
  const Extension& backend = codegen_of(context_, study.task);
  if (timing.code == GRAFT_OK) {
    compilation_.policy.succeeded(backend.plugin_name());
    return compilation_.policy.succeeded(runner_.extension().plugin_name());
  }
  try {
    report(is_runners_fault ? runner_.extension() : backend,
           {timing.code,
            concat(subject, " failed with ", code_name(timing.code), ": ", timing.message)},
           "it is passed over");
  } catch (const Error& error) {
    // Whatever stops the run here is no fault of the user's file or flags.
    const bool blames_user = error.code() == GRAFT_INVALID_INPUT ||
                             error.code() == GRAFT_UNSUPPORTED ||
                             error.code() == GRAFT_INVALID_USAGE;
    throw Error(blames_user ? GRAFT_DEVICE_ERROR : error.code(), error.what());
  }
}

void Tuner::show_progress(std::string_view stage) const {
  if (!options_.on_progress) return;
  const double spent = seconds_spent();
  double left = options_.seconds > 0 ? std::max(0.0, options_.seconds - spent) : -1;
  if (options_.trials > 0 && summary_.trials > 0) {
    const double by_trials =
        trial_seconds_ * static_cast<double>(options_.trials - summary_.trials) +
        seconds_to_confirm();
    left = left < 0 ? by_trials : std::min(left, by_trials);
  }
  const graft_tune_progress progress{
      sizeof progress, borrow(stage), summary_.trials,    summary_.failed_trials,
      spent,           left,          summary_.before_ms, summary_.after_ms};
  options_.on_progress(options_.self, &progress);
}

}  // namespace graft::host
