// The tuner's last stage. The fastest of many noisy trials is partly luck, and a kernel alone is
// not quite the kernel in its model. So a candidate has to beat the incumbent two more times:
// as a kernel of the model, and together with the other winners in the model's total.
#include <cmath>

#include "tuning/tuner.hpp"

namespace graft::host {
namespace {

constexpr size_t kFinalists = 3;
constexpr uint64_t kLeastModelTurns = 21;
constexpr uint64_t kMostModelTurns = 101;

// A clear win is one by this factor, and in more of the turns than luck gives one time in 25.
constexpr double kClearlyAlone = 0.98;
constexpr double kClearlyInModel = 0.99;

bool is_clear_win(const Series& ratios, double factor) {
  const double most_turns = std::min(0.5 + (0.9 / std::sqrt(ratios.size())), 1.0);
  return quantile(ratios, 0.5) < factor && quantile(ratios, most_turns) < 1;
}

// Those that clearly beat the first series, the best first. `series[i + 1]` is that of
// `configs[i]`.
std::vector<Configuration> clear_winners(const std::vector<Configuration>& configs,
                                         const std::vector<Series>& series, double factor) {
  std::set<std::pair<double, size_t>> by_ratio;
  for (size_t i = 0; i < configs.size(); ++i) {
    const Series ratios = ratios_of(series[i + 1], series[0]);
    if (is_clear_win(ratios, factor)) by_ratio.emplace(quantile(ratios, 0.5), i);
  }
  std::vector<Configuration> winners;
  winners.reserve(by_ratio.size());
  for (const auto& [ratio, index] : by_ratio) winners.push_back(configs[index]);
  return winners;
}

std::vector<Configuration> finalists_of(const Study& study) {
  const double incumbent = study.time_of(study.task.incumbent);
  std::vector<Configuration> finalists = study.ranking();
  std::erase_if(finalists, [&](const Configuration& config) {
    return incumbent > 0 && study.time_of(config) >= kClearlyAlone * incumbent;
  });
  finalists.resize(std::min(finalists.size(), kFinalists));
  return finalists;
}

}  // namespace

// More of them tell a small gain from noise. They get a two-hundredth of the time for each
// artifact.
uint64_t Tuner::model_turns() const {
  const double turns =
      5 * options_.seconds / (model_ms_ + context_.get<double>("tune.turn_ms") + 1);
  return std::clamp(static_cast<uint64_t>(std::min(turns, 1e9)), kLeastModelTurns, kMostModelTurns);
}

double Tuner::seconds_to_confirm() const {
  // In each turn, an artifact runs once before it is timed.
  const double turn_seconds = (2 * model_ms_ + context_.get<double>("tune.turn_ms")) / 1e3;
  return (kFinalists + 1) * 1.5 * compile_seconds_ +
         static_cast<double>((kFinalists + 1 + 2 * cases_.size()) * model_turns()) * turn_seconds;
}

void Tuner::confirm() {
  Contenders contenders;
  for (Study& study : studies_) {
    read_records(study);
    if (std::vector<Configuration> finalists = finalists_of(study); !finalists.empty())
      contenders[&study] = std::move(finalists);
  }
  narrow_in_model(contenders);
  show_progress("confirming");
  if (!contenders.empty() && is_model_faster(contenders)) {
    for (const auto& [study, configs] : contenders) study->winner = configs.front();
    listed_.reset();
  }
  store_choices();
}

// Leaves each task the contenders whose kernels are clearly faster than the incumbent's.
void Tuner::narrow_in_model(Contenders& contenders) {
  size_t ranks = 0;
  for (const auto& [study, configs] : contenders) {
    if (study->is_timed_in_model()) ranks = std::max(ranks, configs.size());
  }
  if (ranks == 0) return;
  Parts models{incumbent_model_};
  for (size_t rank = 0; rank < ranks; ++rank) {
    show_progress("confirming");
    models.push_back(model_with(contenders, rank));
  }
  constexpr std::string_view kSubject = "comparing the finalists in the model";
  const std::optional<Timings> timings =
      measure(job_for_model(std::move(models), model_turns(), true, case_), kSubject);
  if (!timings) return contenders.clear();
  for (const Timing& timing : *timings) judge(studies_.front(), kSubject, timing);

  for (auto& [study, configs] : contenders) {
    if (!study->is_timed_in_model()) continue;
    std::vector<Series> series;
    for (const Timing& timing : *timings) series.push_back(time_in(timing, study->task));
    configs = clear_winners(configs, series, kClearlyInModel);
  }
  std::erase_if(contenders, [](const auto& entry) { return entry.second.empty(); });
}

// Clearly so in this round's case, and not slower in any other.
bool Tuner::is_model_faster(const Contenders& contenders) {
  constexpr std::string_view kSubject = "confirming the winners in the model";
  const Parts models{incumbent_model_, model_with(contenders, 0)};
  double before = 0;
  double after = 0;
  for (size_t at = 0; at < cases_.size(); ++at) {
    const std::optional<Timings> timings =
        measure(job_for_model(models, model_turns(), false, at), kSubject);
    if (timings) judge(studies_.front(), kSubject, timings->back());
    if (!timings || timings->back().code != GRAFT_OK) return false;
    const Series ratios = ratios_of(timings->back().total, timings->front().total);
    if (!(at == case_ ? is_clear_win(ratios, 1) : quantile(ratios, 0.5) < 1 / kClearlyInModel)) {
      context_.log.write(
          GRAFT_LOG_NOTICE,
          "a round's winners do not clearly speed up the whole model, so none is kept");
      return false;
    }
    before += quantile(timings->front().total, 0.5);
    after += quantile(timings->front().total, 0.5) * quantile(ratios, 0.5);
  }
  summary_.before_ms =
      before * (summary_.after_ms > 0 ? summary_.before_ms / summary_.after_ms : 1);
  summary_.after_ms = after;
  return true;
}

void Tuner::store_choices() {
  std::vector<Choice> replacing;
  std::vector<Choice> filling;
  for (const Study& study : studies_) {
    const ModelTask& task = study.task;
    const Configuration& config = study.winner ? *study.winner : task.incumbent;
    if (study.time_of(config) == 0) continue;
    (study.winner || records_->has_misfit(task.id) ? replacing : filling)
        .push_back({task.id, task.name,
                    config == task.space->defaults() ? "" : task.space->to_text(config),
                    study.time_of(config)});
  }
  database_.add_choices(replacing, filling);
}

}  // namespace graft::host
