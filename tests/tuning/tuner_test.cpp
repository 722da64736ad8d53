// The tuner and its database, through the embedding API and on the backend of dial.cpp.
#include <sqlite3.h>
#include <unistd.h>

#include <future>
#include <map>

#include "graft/search.hpp"
#include "models.hpp"
#include "support/run.hpp"

namespace graft::test {
namespace {

using Config = std::map<std::string, std::string>;

const Json kFastest{{"x", 5}, {"y", 2}};

class Tuner : public testing::Test {
 protected:
  Tuner() {
    session.add_plugin(DIAL_PLUGIN);
    session.set_log(GRAFT_LOG_DEBUG, [this](graft_log_level level, std::string_view message) {
      log.push_back(concat(std::array{"debug", "info", "note", "warning", "error", ""}[level], ": ",
                           message));
    });
  }

  template <class Body>
  void under(const Config& config, const Body& body) {
    embed::PassContext context(session);
    context.set_float("tune.turn_ms", 0).set_string("dial.counter", (folder / "counter").string());
    for (const auto& [key, value] : config) context.set_from_text(key, value);
    const embed::Scope scope(context);
    body();
  }

  void tune(embed::TuneOptions options, const Config& config = {},
            std::string_view model = kOneTask) {
    options.summary = &summary_text;
    under(config,
          [&] { embed::tune(session.open_memory(model), {.database = database}, options); });
  }
  Json summary() const { return Json::parse(summary_text); }

  // What a compile with the database logs.
  Lines apply(const Config& config = {}, std::string_view model = kOneTask) {
    log.clear();
    under(config, [&] { session.open_memory(model).compile({.database = database}); });
    return log;
  }

  void execute(const char* sql) const {
    sqlite3* handle = nullptr;
    sqlite3_open(database.c_str(), &handle);
    EXPECT_EQ(sqlite3_exec(handle, sql, nullptr, nullptr, nullptr), SQLITE_OK) << sql;
    sqlite3_close(handle);
  }

  TemporaryFolder folder;
  std::string database = folder / "it's a \"base\"?.db";
  std::string summary_text;
  Lines log;
  embed::Session session{GRAFT_SEARCH_BUNDLED};
};

class EachStrategy : public Tuner, public testing::WithParamInterface<const char*> {
 protected:
  // The candidates from the third to the eighth fail, which is past the limit.
  static Config outage(const char* on_limit) {
    return {{"dial.outage_from", "2"},
            {"dial.outage_to", "8"},
            {"error.limit", "3"},
            {"error.on_limit", on_limit}};
  }
};
INSTANTIATE_TEST_SUITE_P(, EachStrategy,
                         testing::Values("random", "grid", "descent", "evolutionary"),
                         [](const auto& info) { return info.param; });

TEST_P(EachStrategy, WarnsOnceAtTheLimitAndGoesOnUntilTheDeviceRecovers) {
  // A last failure, long after the outage, shows that logging is back to normal.
  Config config = outage("continue");
  config["dial.second_outage"] = "12";
  tune({.strategy = GetParam(), .trials = 100}, config);

  EXPECT_THAT(those_with(log, "has reached error.limit"), SizeIs(1));
  const auto failure = [](const char* level, int load, const char* rest = "") {
    return AllOf(testing::StartsWith(concat(level, ": the candidate {\"x\":")),
                 HasSubstr(concat("failed with device_error: the runtime 'dial' failed: the cable ",
                                  "is loose at load ", load, "; it is passed over", rest)));
  };
  EXPECT_THAT(
      those_with(log, "the cable is loose"),
      ElementsAre(failure("warning", 2), failure("warning", 3),
                  failure("warning", 4, "; 'dial' has reached error.limit"), failure("debug", 5),
                  failure("debug", 6), failure("debug", 7), failure("warning", 12)));
  EXPECT_EQ(errors_in(summary()), R"({"device_error":7})");
  const Json task = summary()["tasks"][0];
  EXPECT_EQ(task["improved"], true);
  EXPECT_LE(task["ms"].get<double>(), task["default_ms"].get<double>() / 5);
}

TEST_P(EachStrategy, StopsAtTheLimitUnderAbortAndKeepsItsRecords) {
  const Error error =
      error_of([&] { tune({.strategy = GetParam(), .trials = 100}, outage("abort")); });
  EXPECT_EQ(error.code(), GRAFT_DEVICE_ERROR);
  EXPECT_THAT(error.what(), HasSubstr("stopping, as 'dial' has reached error.limit with 3 fail"));
  EXPECT_EQ(summary()["trials"], 5);
  EXPECT_EQ(summary()["complete"], false);
  Lines codes;
  for (const Json& trial : records_in(database, "trial")) codes.push_back(trial["code"]);
  EXPECT_THAT(codes, ElementsAre("ok", "ok", "device_error", "device_error", "device_error"));
}

TEST_P(EachStrategy, ResumesFromEarlierRecordsAndFindsTheFastestWithoutRepeatingAny) {
  tune({.strategy = "random", .trials = 9});
  tune({.strategy = GetParam(), .trials = 100});
  const Lines tried = knobs_in(database);
  EXPECT_EQ(summary()["trials"], tried.size() - 9);
  EXPECT_EQ(count_distinct(tried), tried.size());
  EXPECT_LE(tried.size(), 58) << "only so many are valid";
  EXPECT_EQ(summary()["tasks"][0]["knobs"], kFastest);
  EXPECT_THAT(apply(), AllOf(Contains(HasSubstr("knobs=[5, 2]")),
                             Contains(HasSubstr("changes 1 of 1 task"))));
}

TEST_F(Tuner, TheSeedDecidesWhatIsTried) {
  const auto tried_with = [&](const char* strategy, uint64_t seed) {
    std::filesystem::remove(database);
    tune({.strategy = strategy, .seed = seed, .trials = 16});
    return knobs_in(database);
  };
  for (const char* strategy : {"random", "evolutionary"}) {
    const Lines first = tried_with(strategy, 1);
    EXPECT_EQ(tried_with(strategy, 1), first);
    EXPECT_NE(tried_with(strategy, 2), first);
  }
}

TEST_F(Tuner, IdenticalTasksMergeAndTheBudgetGoesWhereTheTimeDoes) {
  const Json tasks = Json::parse(embed::extract_tasks(session.open_memory(kTwoTasks)));
  ASSERT_THAT(tasks, SizeIs(2));
  EXPECT_EQ(tasks[1]["nodes"], (Json{"left", "right"}));
  EXPECT_EQ(tasks[1]["count"], 2);
  EXPECT_EQ(tasks[1]["values"]["x"], (Json{0, 1, 2, 3, 4, 5, 6, 7}));

  tune({.strategy = "grid", .trials = 32}, {}, kTwoTasks);
  EXPECT_EQ(summary()["trials"], 32);
  EXPECT_GE(summary()["tasks"][1]["trials"], 20);
  EXPECT_THAT(apply({}, kTwoTasks), Contains(HasSubstr("changes 2 of 2 tasks")));
}

TEST_F(Tuner, CandidatesThatFailGetTheirOwnCodesAndAreNeverChosen) {
  // The limits are long enough for a busy machine to start a worker, and both are waited out.
  tune({.strategy = "grid", .trials = 100},
       {{"dial.faults", "true"}, {"tune.build_seconds", "2"}, {"tune.run_seconds", "2"}});
  Config codes;
  Config messages;
  for (const Json& trial : records_in(database, "trial")) {
    codes[trial["knobs"]["fault"]] = trial["code"];
    messages[trial["knobs"]["fault"]] = trial["message"];
  }
  EXPECT_EQ(codes, (Config{{"none", "ok"},
                           {"declined", "invalid_candidate"},
                           {"build_error", "build_error"},
                           {"build_crash", "crash"},
                           {"build_hang", "build_timeout"},
                           {"run_crash", "crash"},
                           {"run_hang", "run_timeout"},
                           {"wrong_early", "wrong_answer"},
                           {"wrong_late", "wrong_answer"}}));
  EXPECT_THAT(messages["run_crash"], AllOf(HasSubstr("signal 6"), HasSubstr("last words")));
  EXPECT_THAT(apply({{"dial.faults", "true"}}), Contains(HasSubstr("knobs=[0, 0, 0]")));
}

TEST_F(Tuner, WinnersThatSlowTheWholeModelAreNotKept) {
  tune({.trials = 12}, {{"dial.misleads", "true"}});
  EXPECT_LT(summary()["tasks"][0]["best_ms"], summary()["tasks"][0]["default_ms"]);
  EXPECT_EQ(summary()["tasks"][0]["improved"], false);
  EXPECT_THAT(apply(), AllOf(Contains(HasSubstr("knobs=[0, 0]")),
                             Contains(HasSubstr("changes 0 of 1 task"))));
}

TEST_F(Tuner, AFinalistThatAnotherTasksChoiceRulesOutIsNotApplied) {
  constexpr std::string_view kModel =
      R"(graft 1 input %a: f32[100] input %b: f32[5] %x = neg(%a) from "x" %y = neg(%b) from "y"
         output x = %x output y = %y)";
  const Config config{{"dial.coupled", "true"}};
  tune({.strategy = "descent", .trials = 100}, config, kModel);
  const Json tasks = summary()["tasks"];
  EXPECT_LT(tasks[1]["best_ms"], tasks[1]["default_ms"]);
  EXPECT_EQ(tasks[1]["improved"], false);
  EXPECT_THAT(apply(config, kModel), AllOf(Contains(HasSubstr("changes 1 of 2 tasks")),
                                           Not(Contains(HasSubstr("stale")))));
}

TEST_F(Tuner, ProgressShowsNoGainThatIsNotKept) {
  std::set<double> speeds;
  const auto watch = [&](const graft_tune_progress& at) {
    speeds.insert(at.best_ms - at.before_ms);
  };
  tune({.trials = 12, .on_progress = watch}, {{"dial.misleads", "true"}});
  EXPECT_THAT(speeds, ElementsAre(0));
}

TEST_F(Tuner, AMachineThatSlowsDownDoesNotFavourEarlyTrials) {
  tune({.strategy = "grid", .trials = 100}, {{"dial.drifts", "true"}});
  EXPECT_EQ(summary()["tasks"][0]["knobs"], kFastest);
}

TEST_F(Tuner, OpenclCandidatesAreMeasuredAndApplied) {
  constexpr std::string_view kProduct =
      "graft 1 input %a: f32[8, 8] input %b: f32[8, 32] %y = matmul(%a, %b) output y = %y";
  const Config config{{"target", "opencl"}, {"fallback", "false"}, {"tune.run_seconds", "300"}};
  tune({.trials = 3}, config, kProduct);
  EXPECT_EQ(summary()["trials"], 3);
  EXPECT_EQ(errors_in(summary()), "{}");
  const int improved = summary()["tasks"][0]["improved"] == true ? 1 : 0;
  EXPECT_THAT(apply(config, kProduct),
              Contains(HasSubstr(concat("changes ", improved, " of 1 task"))));
}

TEST_F(Tuner, ARunInWhichEverythingFailsIsAFailureAndALaterOneTriesAgain) {
  const Error error = error_of([&] { tune({.trials = 6}, {{"dial.outage_to", "6"}}); });
  EXPECT_THAT(error.what(), AllOf(HasSubstr("none of 6 trials succeeded"), HasSubstr("cable")));
  tune({.trials = 100});
  EXPECT_EQ(summary()["tasks"][0]["default_ms"], 2.9);
  EXPECT_EQ(summary()["tasks"][0]["knobs"], kFastest);
}

// Proposes one configuration, and then one that no knob has.
class Unruly {
 public:
  Unruly(const Space& /*space*/, uint64_t /*seed*/, const Context& /*context*/) {}
  std::vector<Configuration> propose(size_t /*most*/) { return {{calls_++ == 0 ? 5U : 99U, 2}}; }
  void observe(const Observation& /*seen*/) {}

 private:
  int calls_ = 0;
};

TEST_F(Tuner, AStrategyThatFailsLeavesEachTaskItsBestSoFar) {
  session.register_plugin(R"({"name": "unruly", "provides": [{"kind": "search"}]})",
                          [](graft_str interface_name, graft_str name) {
                            return find_provided({search<Unruly>("unruly")}, interface_name, name);
                          });
  tune({.strategy = "unruly", .trials = 100}, {}, kTwoTasks);
  EXPECT_THAT(those_with(log, "warning: the search 'unruly' failed"), SizeIs(2));
  for (const Json& task : Json(summary()["tasks"])) EXPECT_EQ(task["knobs"], kFastest);
}

// Only the first instance proposes the fastest configuration. The others go through slow ones.
class Scout {
 public:
  static inline int instances = 0;

  Scout(const Space& /*space*/, uint64_t /*seed*/, const Context& /*context*/) {}
  std::vector<Configuration> propose(size_t /*most*/) {
    const uint32_t step = steps_++;
    if (step >= (is_first_ ? 1 : 32)) return {};
    return {is_first_ ? Configuration{5, 2} : Configuration{step / 8, step % 8}};
  }
  static void observe(const Observation& /*seen*/) {}

 private:
  bool is_first_ = instances++ == 0;
  uint32_t steps_ = 0;
};

TEST_F(Tuner, ATaskTriesWhatHasHelpedItsNamesake) {
  session.register_plugin(R"({"name": "scout", "provides": [{"kind": "search"}]})",
                          [](graft_str interface_name, graft_str name) {
                            return find_provided({search<Scout>("scout")}, interface_name, name);
                          });
  tune({.strategy = "scout", .trials = 100}, {},
       R"(graft 1 input %a: f32[12] input %b: f32[10] %x = neg(%a) from "x" %y = neg(%b) from "y"
          output x = %x output y = %y)");
  EXPECT_EQ(summary()["tasks"][0]["knobs"], kFastest);
  EXPECT_EQ(summary()["tasks"][1]["knobs"], kFastest);
}

class Contexts : public Tuner {
 protected:
  // Each of the three stages has to show this context to the backend, and to run these passes.
  void expect_everywhere(const std::string& context, const std::string& marks,
                         const Lines& watched) {
    const std::string here = concat("pid=", getpid(), ' ');
    const embed::Source source = session.open_memory(kOneTask);
    const auto expect_stage = [&](const char* stage) {
      SCOPED_TRACE(stage);
      EXPECT_THAT(those_with(log, "pid="), Each(HasSubstr(context)));
      EXPECT_THAT(those_with(log, "marks="), Each(HasSubstr(concat("marks=", marks, ' '))));
      EXPECT_THAT(those_with(log, "compile " + here), SizeIs(1));
      Lines passes = those_with(log, "watch " + here);
      for (std::string& pass : passes) pass.erase(0, pass.rfind(' ') + 1);
      EXPECT_EQ(passes, watched);
      return std::exchange(log, {});
    };

    embed::extract_tasks(source);
    expect_stage("extraction");
    embed::tune(source, {.database = database}, {.trials = 4});
    const Lines tuning = expect_stage("tuning");
    for (const char* work : {"build pid=", "load pid=", "load-model pid="})
      EXPECT_THAT(those_with(tuning, work), AllOf(Not(IsEmpty()), Each(Not(HasSubstr(here)))));
    source.compile({.database = database});
    EXPECT_THAT(expect_stage("the compile"), AllOf(Contains(HasSubstr("changes 1 of 1 task")),
                                                   Not(Contains(HasSubstr("knobs=[0, 0]")))));
  }
};

TEST_F(Contexts, TheCallersHoldsInExtractionInTheWorkersAndInTheCompile) {
  embed::PassContext outer(session);
  outer.set_opt_level(2).require_pass("mark-required").add_instrument("watcher");
  const embed::Scope outer_scope(outer);
  embed::PassContext inner(session);
  inner.disable_pass("mark-usual").set_string("dial.note", "mine");
  const embed::Scope inner_scope(inner);
  expect_everywhere("level=2 default=0 note=mine", "R", {"mark-required"});
}

TEST_F(Contexts, WithNonePushedAllThreeSeeTheSameDefault) {
  expect_everywhere("level=3 default=1 note=none", "U", {});
}

using Database = Tuner;

TEST_F(Database, AStaleRecordIsSkippedWithANotice) {
  tune({.trials = 100});
  const auto skips = [](const char* reason) {
    return AllOf(Contains(HasSubstr("knobs=[0, 0]")), Contains(HasSubstr("changes 0 of 1 task")),
                 Contains(AllOf(testing::StartsWith("note"), HasSubstr("skipped 1 stale record"),
                                HasSubstr(reason))));
  };
  EXPECT_THAT(apply({{"dial.device", "second"}}), skips("for another device: first"));
  EXPECT_THAT(apply({{"dial.values", "4"}}), skips("no longer fit"));
  EXPECT_THAT(apply({{"dial.values", "9"}}), Contains(HasSubstr("knobs=[5, 2]")));
  execute("UPDATE tasks SET version = '0/1'");
  EXPECT_THAT(apply(), skips("version 0/1 of the codegen"));
}

TEST_F(Database, TheCacheFollowsItsChoices) {
  const auto ms = [&] {
    embed::PassContext context(session);
    const embed::Scope scope(context.set_bool("cache.from_memory", true));
    uint64_t nanoseconds = 0;
    const embed::Model model = session.open_memory(kOneTask).compile({.database = database});
    run_model(model, random_inputs(model),
              {.on_kernel = [&](auto, const auto& event) { nanoseconds = event.duration_ns; }});
    return static_cast<double>(nanoseconds) / 1e6;
  };
  tune({.trials = 1});
  EXPECT_EQ(ms(), 2.9);
  tune({.trials = 100});
  EXPECT_EQ(ms(), 0.1);
  log.clear();
  EXPECT_EQ(ms(), 0.1);
  EXPECT_THAT(log, AllOf(Contains(HasSubstr("from the cache")),
                         Contains(HasSubstr("changes 1 of 1 task"))));
}

TEST_F(Database, AnotherKindOfFileIsRefusedUntouched) {
  const auto expect_refusal = [&](graft_code code, const char* cause) {
    const std::string before = read_file(database);
    for (const Error& error : {error_of([&] { tune({.trials = 1}); }), error_of([&] { apply(); }),
                               error_of([&] { embed::merge_databases(database, {}); })}) {
      EXPECT_EQ(error.code(), code);
      EXPECT_THAT(error.what(), AllOf(HasSubstr(database), HasSubstr(cause)));
    }
    EXPECT_EQ(read_file(database), before);
    std::filesystem::remove(database);
  };
  EXPECT_THAT(error_of([&] { apply(); }).what(), HasSubstr("no such tuning database"));
  folder.write(std::filesystem::path(database).filename().string(), "my notes");
  expect_refusal(GRAFT_INVALID_INPUT, "not a Graft tuning database");
  execute("CREATE TABLE tasks (errand)");
  expect_refusal(GRAFT_INVALID_INPUT, "not a Graft tuning database");
  embed::merge_databases(database, {});
  execute("PRAGMA user_version = 2");
  expect_refusal(GRAFT_UNSUPPORTED, "schema version 2");
}

TEST_F(Database, MergingKeepsEachTrialOnceAndTheFasterChoice) {
  const std::string fast = std::exchange(database, folder / "slow.db");
  tune({.strategy = "grid", .trials = 3});
  const std::string slow = std::exchange(database, fast);
  tune({.strategy = "grid", .trials = 24});
  database = folder / "all.db";
  embed::merge_databases(database, {slow, fast, slow, fast});
  EXPECT_THAT(knobs_in(database), SizeIs(27));
  EXPECT_THAT(apply(), Contains(HasSubstr("knobs=[5, 2]")));

  // What failed on any machine is no longer applied.
  execute(R"(UPDATE trials SET code = 'wrong_answer' WHERE knobs = '{"x":5,"y":2}')");
  EXPECT_THAT(apply(), Contains(HasSubstr("knobs=[0, 0]")));
}

TEST_F(Database, TwoConcurrentTunersShareAFile) {
  const auto run_tuner = [&](uint64_t seed) {
    embed::tune(session.open_memory(kOneTask), {.database = database},
                {.strategy = "random", .seed = seed, .trials = 12});
  };
  std::future<void> other = std::async(std::launch::async, run_tuner, 1);
  run_tuner(2);
  other.get();
  EXPECT_THAT(knobs_in(database), SizeIs(24));
  EXPECT_THAT(records_in(database, "choice"), SizeIs(1));
}

}  // namespace
}  // namespace graft::test
