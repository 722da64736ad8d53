// Trying a backend's schedules with other knobs than the cost model's.
#pragma once

#include <gmock/gmock.h>

#include "support/run.hpp"
#include "support/system.hpp"

namespace graft::test {

// Tries each plan, and then some knobs. The tuner checks each candidate against `reference`, and
// any failure stops it.
inline void expect_right_with_other_knobs(const std::string& graph, Settings settings,
                                          uint64_t trials = 6) {
  settings.config["tune.turn_ms"] = "0";
  embed::PassContext context = make_context(shared_session(), settings);
  const embed::Scope scope(context);
  const embed::Source source = shared_session().open_memory(graph);
  ASSERT_NE(embed::extract_tasks(source), "[]\n") << "the graph has no knobs to try";

  // Leaves once the trials are done, as confirming the winners would only take time.
  std::atomic<bool> is_done = false;
  const TemporaryFolder folder;
  const embed::CompileOptions options{.cancelled = &is_done, .database = folder / "tuning.db"};
  int rounds = 0;
  uint64_t trials_of_plans = 0;
  const auto watch = [&](const graft_tune_progress& progress) {
    if (view(progress.stage) == "profiling" && ++rounds == 2) trials_of_plans = progress.trials;
    is_done = rounds == 2 &&
              (progress.trials >= trials_of_plans + trials || view(progress.stage) == "confirming");
  };
  const Error error = error_of([&] {
    embed::tune(source, options, {.strategy = "random", .trials = 1000, .on_progress = watch});
  });
  EXPECT_TRUE(error.code() == GRAFT_CANCELLED || error.code() == GRAFT_OK) << error.what();
  EXPECT_THAT(embed::export_database(options.database), testing::HasSubstr(R"("code":"ok")"));
}

}  // namespace graft::test
