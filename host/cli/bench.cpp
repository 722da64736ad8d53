// `graft bench`.
#include <numeric>

#include "commands.hpp"
#include "console.hpp"
#include "inputs.hpp"
#include "profile.hpp"

namespace graft::cli {
namespace {

using namespace std::chrono_literals;

// How long to go on when no count is given: until both minimums are met, or the time is up.
struct Budget {
  int64_t min_runs;
  Clock::duration min_time;
  Clock::duration max_time;
};

// Enough to fault in the weights and the arena, wake the workers and raise the clock speed.
constexpr Budget kWarmup{5, 300ms, 3s};
constexpr Budget kTiming{10, 1s, Clock::duration::max()};
constexpr int64_t kMaxProfiledRuns = 50;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

std::vector<double> time_runs(Inference& inference, std::optional<int64_t> count, Budget budget) {
  std::vector<double> times;
  const Clock::time_point begin = Clock::now();
  const auto is_done = [&] {
    if (count) return std::ssize(times) >= *count;
    const Clock::duration spent = Clock::now() - begin;
    return spent >= (std::ssize(times) >= budget.min_runs ? budget.min_time : budget.max_time);
  };
  while (!is_done()) {
    const Clock::time_point start = Clock::now();
    inference.run();
    times.push_back(milliseconds_since(start));
  }
  return times;
}

std::string describe(const Json& result) {
  const auto ms = [&](const char* key) {
    return fixed(result[key], result["median_ms"] < 1 ? 4 : 2);
  };
  return concat("median ", ms("median_ms"), " ms of ", result["runs"].dump(), " runs (min ",
                ms("min_ms"), ", mean ", ms("mean_ms"), ", 90th percentile ", ms("p90_ms"),
                ", max ", ms("max_ms"), ")\nready to run after ", fixed(result["setup_ms"], 1),
                " ms\n");
}

}  // namespace

void bench_model(Job& job) {
  const Options& options = job.options();
  const Clock::time_point start = Clock::now();
  const embed::Source source = job.open();
  Inputs inputs = read_inputs(job, source);
  const embed::Model model = job.compile(source, inputs);
  Inference inference(job, model, std::move(inputs));
  const double setup_ms = milliseconds_since(start);

  inference.settle_made_up_indices();
  const size_t warmup_runs = time_runs(inference, options.warmup, kWarmup).size();
  const std::vector<double> times = time_runs(inference, options.runs, kTiming);
  Json result{
      {"version", 1},
      {"median_ms", quantile(times, 0.5)},
      {"min_ms", quantile(times, 0)},
      {"mean_ms", std::reduce(times.begin(), times.end()) / static_cast<double>(times.size())},
      {"p90_ms", quantile(times, 0.9)},
      {"max_ms", quantile(times, 1)},
      {"runs", times.size()},
      {"warmup_runs", warmup_runs},
      {"setup_ms", setup_ms},
  };

  // The profile has runs of its own, so that recording it does not slow those above.
  std::optional<Profile> profile;
  if (options.profile || !options.trace_file.empty()) {
    profile.emplace(model, inference, std::min<int64_t>(std::ssize(times), kMaxProfiledRuns));
  }
  job.write_files([&](StagedFiles& files) {
    if (options.trace_file.empty()) return;
    files.add_file(options.trace_file, {to_text(profile->trace(), /*indent=*/-1)});
  });

  if (options.json) {
    if (options.profile) result.update(profile->json());
    print(to_text(result));
  } else {
    print((options.profile ? profile->table() + '\n' : "") + describe(result));
  }
}

}  // namespace graft::cli
