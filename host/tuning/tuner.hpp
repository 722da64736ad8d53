// A tuning run, in rounds: for each case of sizes, one among plans and one among knobs. A round
// profiles the model, searches (search.cpp) and confirms the winners (confirmation.cpp).
#pragma once

#include <chrono>
#include <list>
#include <set>

#include "choices/database.hpp"
#include "graft/embed/tune.h"
#include "pipeline/compilation.hpp"
#include "tuning/builders.hpp"
#include "tuning/strategy.hpp"
#include "tuning/workload.hpp"

namespace graft::host {

struct Result {
  graft_code code = GRAFT_OK;
  double milliseconds = 0;
};

// All that is known of a task.
struct Study {
  ModelTask task;
  TaskId trial_id;                          // Times at other sizes are filed apart.
  std::map<Configuration, Result> results;  // Those of earlier runs too.
  size_t trials = 0;                        // In this run.
  double model_ms = 0;  // Of all its occurrences with the incumbent; 0: unknown.
  std::optional<Configuration> winner;

  std::optional<Sample> sample;
  std::optional<Built> yardstick;  // The incumbent, which takes turns with each candidate.
  int64_t last_row = 0;            // Of the database, that has been read.
  std::set<Configuration> pending;
  std::optional<Strategy> strategy;
  std::vector<std::pair<Configuration, Result>> untold;
  bool is_waiting = false;  // For results, before the strategy can go on.
  bool is_done = false;

  bool is_timed_in_model() const { return model_ms > 0; }
  // Those that succeeded, the fastest first.
  std::vector<Configuration> ranking() const;
  // Both are 0 if unknown.
  double time_of(const Configuration& config) const;
  double best_time() const;
  // Its part of one inference with the best knobs so far; 0 if unknown.
  double share() const;
};

struct Summary {
  std::string strategy;
  std::string runner;
  uint64_t trials = 0;
  uint64_t failed_trials = 0;
  std::array<uint64_t, GRAFT_INVALID_USAGE + 1> errors{};
  // Of the whole model; 0 if it has not run. Over all cases, once a winner is kept.
  double before_ms = 0;
  double after_ms = 0;
};

class Tuner {
 public:
  // `started` is when the budget began.
  Tuner(const Optimized& optimized, const graft_tune_options& options, Database& database,
        std::chrono::steady_clock::time_point started);

  void run();

  const Summary& summary() const { return summary_; }
  const std::list<Study>& studies() const { return finished_; }
  double seconds_spent() const;

 private:
  using Contenders = std::map<Study*, std::vector<Configuration>>;

  // tuner.cpp: what the stages share.
  void list_tasks(bool among_plans);
  void profile();
  void hold_round(bool among_plans, double share_of_time);
  Job job_for(Study& study, Parts artifacts);
  Job job_for_model(Parts artifacts, uint64_t turns, bool times_kernels, size_t at) const;
  Constant model_with(const Contenders& contenders, size_t rank);
  Outcome wait_for(const Job& job);
  std::optional<Timings> measure(const Job& job, std::string_view subject);
  void report(const Extension& culprit, const Error& error, std::string_view recovery);
  void judge(const Study& study, std::string_view subject, const Timing& timing,
             bool is_runners_fault = false);
  void show_progress(std::string_view stage) const;
  static Series time_in(const Timing& model, const Task& task);

  // search.cpp
  void search();
  bool has_time_to_search() const;
  Study* pick();
  void read_records(Study& study);
  std::vector<Configuration> propose(Study& study, size_t most);
  void ask_strategy(Study& study, size_t most, std::vector<Configuration>& batch);
  void try_out(Study& study, const std::vector<Configuration>& batch);
  void conclude(Study& study, const Configuration& config, const Outcome& outcome);

  // confirmation.cpp
  void confirm();
  uint64_t model_turns() const;
  double seconds_to_confirm() const;
  void narrow_in_model(Contenders& contenders);
  bool is_model_faster(const Contenders& contenders);
  void store_choices();

  Compilation& compilation_;
  const PassContext context_;
  const graft_tune_options options_;
  const std::chrono::steady_clock::time_point started_;
  Database& database_;
  std::optional<Records> records_;
  const Extension& strategy_;
  Runner runner_;
  Builders builders_;
  Workload workload_;
  const std::vector<SymbolValues> cases_;
  size_t case_ = 0;
  std::list<Study> studies_;  // Of this round.
  std::list<Study> finished_;
  Summary summary_;

  std::optional<Lister> listed_;  // Until a winner changes the model.
  Constant incumbent_model_;
  int integer_ = 1;      // In made-up inputs. Ones suit masks and token numbers.
  double deadline_ = 0;  // Of this round.
  double model_ms_ = 0;
  double compile_seconds_ = 0;
  double search_start_ = 0;
  double search_seconds_ = 0;  // Of earlier rounds.
  double trial_seconds_ = 0;   // The mean so far.
  uint64_t proposed_ = 0;
};

inline constexpr std::string_view kDefaultStrategy = "evolutionary";
inline constexpr std::string_view kDefaultRunner = "local";

}  // namespace graft::host
