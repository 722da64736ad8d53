// What the backends on the OpenCL device ask of its driver, and what follows when that fails.
#include <gmock/gmock.h>

#include <cstdlib>

#include "layer.hpp"
#include "support/compare.hpp"
#include "support/run.hpp"
#include "support/system.hpp"

namespace graft::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

// On adreno it goes from clml to opencl and back. The gather makes a kernel report its status.
constexpr std::string_view kModel = R"(graft 1
input %x: f32[1, 2, 4, 4]
input %i: i32[2]
const %w: f32[2, 2, 1, 2] = [1, -2, 3, 0.5, -1, 2, 0.25, 4]
%c = conv(%x, %w)
%r = relu(%c)
%g = gather(%r, %i) {axis = 1}
%s = add(%g, %r)
%y = softmax(%s) {axis = 3}
output y = %y
output s = %s
)";

Tensors inputs(int64_t index = 1) {
  Tensor x = Tensor::zeros(DType::f32, {1, 2, 4, 4});
  for (int64_t i = 0; i < x.size(); ++i) x.set(i, static_cast<double>((i * 7 % 11) - 5) / 8);
  return {x, Tensor::of_integers(DType::i32, {2}, {index, 0})};
}

class Driver : public testing::TestWithParam<std::string> {
 protected:
  // The loader reads this at the first call.
  static void SetUpTestSuite() { setenv("OPENCL_LAYERS", WATCHING_LAYER, 1); }

  void TearDown() override {
    heal();
    EXPECT_GT(watch.calls, 0) << "the ICD loader has not loaded the layer";
    EXPECT_EQ(watch.held, 0);
  }

  void heal() {
    watch.breaks_builds = watch.aborts_commands = false;
    watch.allocation_limit = watch.first_failing_call = watch.last_failing_call = INT_MAX;
  }

  static embed::Model compile() {
    return compile_graph(kModel, {.target = GetParam(), .config = {{"clml.islands", "true"}}});
  }

  static void expect_result(const embed::Model& model) {
    static const Tensors kExpected = run_graph(kModel, inputs());
    EXPECT_TRUE(is_close(run_model(model, inputs()), kExpected));
  }

  int calls_of(const std::function<void()>& work) {
    const int before = watch.calls;
    work();
    return watch.calls - before;
  }

  DriverWatch& watch = driver_watch();
};

TEST_P(Driver, SeesOneWaitAndNoAllocationInAWarmRunAndOnlyThePortsCopied) {
  const embed::Model model = compile();
  expect_result(model);
  const int creations = watch.creations;
  const int held = watch.held;
  watch.uploads = watch.downloads = watch.waits = 0;
  expect_result(model);
  EXPECT_EQ(watch.waits, 1);
  EXPECT_EQ(watch.creations, creations);
  EXPECT_EQ(watch.held, held);
  // Two ports each way, and the gather's status.
  EXPECT_EQ(watch.uploads, 3);
  EXPECT_EQ(watch.downloads, 3);
}

TEST_P(Driver, SeesOneWaitInAProfiledRun) {
  const embed::Model model = compile();
  std::vector<std::string> backends;
  watch.waits = 0;
  run_model(model, inputs(),
            {.on_kernel = [&](std::string_view backend, const graft_kernel_event&) {
              if (backends.empty() || backends.back() != backend) backends.emplace_back(backend);
            }});
  EXPECT_EQ(watch.waits, 1);
  const std::vector<std::string> split{"clml", "opencl", "clml"};
  EXPECT_EQ(backends, GetParam() == "adreno" ? split : std::vector<std::string>{"opencl"});
}

TEST_P(Driver, BuildsOneProgramForAllGeneratedPartitions) {
  const embed::Model model =
      compile_graph(R"(graft 1
input %x: f32[5]
%a = neg(%x)
%b = relu(%a)
%y = abs(%b)
output y = %y)",
                    {.target = GetParam(), .config = {{"clml.islands", "true"}}});
  const int before = watch.builds;
  model.load();
  // The library has one for its relu.
  EXPECT_EQ(watch.builds - before, GetParam() == "adreno" ? 2 : 1);
}

TEST_P(Driver, HasNothingLeftToDoAfterABadIndex) {
  const embed::Model model = compile();
  EXPECT_EQ(error_of([&] { run_model(model, inputs(2)); }).code(), GRAFT_INVALID_INPUT);
  EXPECT_EQ(watch.unfinished, 0);
  expect_result(model);
}

TEST_P(Driver, ThatCannotBuildIsQuotedWithItsLog) {
  const embed::Model model = compile();
  watch.breaks_builds = true;
  const Error error = error_of([&] { model.load(); });
  EXPECT_EQ(error.code(), GRAFT_BUILD_ERROR);
  EXPECT_THAT(error.what(), HasSubstr("the test broke this program"));
  heal();
  expect_result(model);
}

TEST_P(Driver, ThatRunsOutOfMemoryAtAnyPointFailsTheCallAndNoMore) {
  const embed::Model model = compile();
  int failures = 0;
  for (int allowed = 0;; ++allowed) {
    watch.allocation_limit = watch.allocations + allowed;
    const Error error = error_of([&] { expect_result(model); });
    if (error.code() == GRAFT_OK) break;
    ASSERT_EQ(error.code(), GRAFT_DEVICE_ERROR) << error.what();
    EXPECT_THAT(error.what(), ContainsRegex("allocating [0-9]+ bytes .*_ALLOCATION_FAILURE"));
    ASSERT_LT(++failures, 100);
  }
  EXPECT_GE(failures, 5);
}

TEST_P(Driver, ThatIsLostBeforeTheFirstResultGivesAnErrorAndLeaksNothing) {
  const auto use = [] { expect_result(compile()); };
  // The last two calls drain the queue as the model is released, which cannot fail.
  const int count = calls_of(use) - 2;
  for (int call = 0; call < count; ++call) {
    watch.first_failing_call = watch.calls + call;
    const Error error = error_of(use);
    EXPECT_EQ(error.code(), GRAFT_DEVICE_ERROR) << "call " << call << ": " << error.what();
    EXPECT_THAT(error.what(), HasSubstr("CL_OUT_OF_RESOURCES"));
    ASSERT_EQ(watch.held, 0) << error.what();
  }
}

TEST_P(Driver, ThatFailsOneCallOfARunIsLeftIdleAndServesTheNext) {
  const embed::Model model = compile();
  expect_result(model);
  const int count = calls_of([&] { expect_result(model); });
  for (int call = 0; call < count; ++call) {
    watch.last_failing_call = watch.first_failing_call = watch.calls + call;
    EXPECT_EQ(error_of([&] { expect_result(model); }).code(), GRAFT_DEVICE_ERROR) << call;
    EXPECT_EQ(watch.unfinished, 0);
    expect_result(model);
  }
}

TEST_P(Driver, ThatAbortsCommandsInSilenceStillFailsTheRun) {
  const embed::Model model = compile();
  watch.aborts_commands = true;
  EXPECT_THAT(error_of([&] { expect_result(model); }).what(),
              HasSubstr("work on the OpenCL device failed with CL_OUT_OF_RESOURCES"));
}

TEST_P(Driver, ThatIsLostBeforeTheCompileLeavesTheModelToTheCpu) {
  embed::Session session(GRAFT_SEARCH_BUNDLED);
  std::vector<std::string> warnings;
  session.set_log(GRAFT_LOG_WARNING,
                  [&](graft_log_level, std::string_view text) { warnings.emplace_back(text); });
  embed::PassContext context = make_context(
      session, {.target = GetParam(), .config = {{"fallback", "true"}, {"error.limit", "16"}}});
  const embed::Scope scope(context);
  watch.first_failing_call = 0;
  std::string report;
  expect_result(session.open_memory(kModel).compile({.report = &report}));
  EXPECT_THAT(report, AllOf(HasSubstr(R"("backend": "cpu")"), HasSubstr("device_error")));
  EXPECT_THAT(warnings, testing::ElementsAre(HasSubstr("CL_OUT_OF_RESOURCES; its nodes go to")));
}

INSTANTIATE_TEST_SUITE_P(Targets, Driver, testing::Values("opencl", "adreno"),
                         [](const auto& target) { return target.param; });

// A process looks for drivers once, so these run the command.
class NoDriver : public testing::Test {
 protected:
  NoDriver() { std::filesystem::create_directory(folder / "vendors"); }

  CommandResult graft(std::vector<std::string> arguments, bool has_driver = false) const {
    arguments.insert(arguments.begin(), GRAFT_COMMAND);
    std::vector<std::string> settings{"OPENCL_LAYERS="};
    if (!has_driver) settings.push_back("OCL_ICD_VENDORS=" + (folder / "vendors").string());
    return run_command(arguments, settings);
  }

  const TemporaryFolder folder;
  // Its comment makes it new to the compile cache.
  const std::string model =
      folder.write("model.txt", concat("graft 1 # ", folder.path().string(),
                                       "\ninput %x: f32[2]\n%y = neg(%x)\noutput y = %y\n"));
  static constexpr const char* kAdvice = "install your GPU's OpenCL driver, or PoCL";
};

TEST_F(NoDriver, TheListOfTargetsSaysWhatToInstall) {
  EXPECT_THAT(graft({"targets"}).out,
              AllOf(ContainsRegex("\ncpu +cpu, reference +ok"),
                    HasSubstr("device opencl: unavailable"), HasSubstr(kAdvice)));
  EXPECT_THAT(graft({"targets", "--json"}).out, HasSubstr(kAdvice));
  EXPECT_THAT(graft({"targets"}, true).out, ContainsRegex("\nopencl .* opencl.device=0"));
  EXPECT_THAT(graft({"targets", "--json"}, true).out, HasSubstr(R"("setting": "opencl.device=0")"));
}

TEST_F(NoDriver, OtherTargetsWorkWithoutAWord) {
  const CommandResult result = graft({"bench", model, "--runs", "1", "--warmup", "0"});
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.err, "");
}

TEST_F(NoDriver, FailsTheCommandWithoutFallback) {
  const CommandResult result = graft({"bench", model, "--target", "opencl", "--no-fallback"});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr(kAdvice));
}

TEST_F(NoDriver, TheCacheKeepsAFallbackApartFromTheRealThing) {
  for (const bool has_driver : {false, true, false, true}) {
    const CommandResult result = graft({"bench", model, "--target", "opencl", "--runs", "1",
                                        "--warmup", "0", "--profile", "--json"},
                                       has_driver);
    EXPECT_THAT(result.out,
                HasSubstr(has_driver ? R"("backend": "opencl")" : R"("backend": "cpu")"));
    EXPECT_EQ(result.err.find(kAdvice) != std::string::npos, !has_driver) << result.err;
  }
}

TEST_F(NoDriver, AnArtifactCanBeCompiledButNotRun) {
  const std::string artifact = folder / "model.graft";
  const CommandResult compiled =
      graft({"compile", folder.write("split.txt", kModel), "--target", "adreno", "--no-fallback",
             "--config", "opencl.family=cpu", "--config", "clml.islands=true", "-o", artifact});
  EXPECT_EQ(compiled.status, 0);
  EXPECT_EQ(compiled.err, "");
  const CommandResult refused = graft({"bench", artifact});
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, AllOf(HasSubstr("compiled for the backend 'clml'"), HasSubstr(kAdvice)));
  EXPECT_EQ(graft({"bench", artifact, "--no-cache", "--runs", "1", "--warmup", "0"}, true).status,
            0);
}

}  // namespace
}  // namespace graft::test
