// `verify` and `isolate`.
#include <unistd.h>

#include "fixture.hpp"
#include "support/compare.hpp"

namespace graft::test {
namespace {

constexpr std::string_view kRelu = R"(graft 1
input %x: f32[40]
%n = neg(%x) from "first"
%r = relu(%n) from "second"
output y = %r
)";

constexpr std::string_view kOpenLoop = R"(graft 1
symbol n: 1..64
input %x: f32[n]
input %count: i64[]
const %yes: bool[] = [1]
%r = relu(%x)
%y = loop(%count, %yes, %r) {shapes = [n]} body {
  symbol n: 1..64
  input %step: i64[]
  input %go: bool[]
  input %state: f32[n]
  const %one: f32[] = [1]
  %two = add(%one, %one)
  %next = mul(%state, %two)
  output go = %go
  output next = %next
}
output y = %y
)";

class Containment : public HostTest {
 protected:
  static fs::path saboteur(const std::string& name) {
    return fs::path(FAULT_PLUGINS) / name / (name + ".so");
  }

  void expect_relu(const Config& config) {
    const embed::Model model = compile(kRelu, config);
    const Tensors inputs = random_inputs(model);
    EXPECT_TRUE(is_close(run_model(model, inputs), run_graph(kRelu, inputs), kExact));
  }
};

struct Sabotage {
  std::string plugin;
  std::string code;
  std::string message;

  friend void PrintTo(const Sabotage& sabotage, std::ostream* stream) {
    *stream << sabotage.plugin;
  }
};

class Sabotaged : public Containment, public testing::WithParamInterface<Sabotage> {};

TEST_P(Sabotaged, TheCompileNamesTheCulpritAndGivesTheRightAnswer) {
  const auto& [plugin, code, message] = GetParam();
  drop_in(saboteur(plugin));
  Config config{{"isolate", "true"}, {"verify", "true"}};
  if (code.ends_with("timeout")) config["isolate.seconds"] = "3";
  if (plugin.starts_with("backend")) config["target"] = plugin;
  expect_relu(config);
  EXPECT_THAT(
      reported("errors", {"source", "code", "message"}),
      ElementsAre(AllOf(testing::StartsWith(concat(plugin, ' ', code)), HasSubstr(message))));
  EXPECT_THAT(reported("partitions", {"backend"}), ElementsAre("reference"));
}

INSTANTIATE_TEST_SUITE_P(Each, Sabotaged,
                         testing::ValuesIn(std::vector<Sabotage>{
                             {"pass-crashes-at-load", "crash", "signal 11"},
                             {"pass-segfaults", "crash", "signal 11"},
                             {"pass-exits", "crash", "exited with status 0"},
                             {"pass-hangs", "build_timeout", "isolate.seconds"},
                             {"pass-miscomputes", "wrong_answer", "it changed the results"},
                             {"pass-ties-a-knot", "internal", "invalid graph"},
                             {"backend-crashes-at-load", "crash", "signal 11"},
                             {"backend-segfaults", "crash", "signal 11"},
                             {"backend-hangs", "build_timeout", "isolate.seconds"},
                             {"backend-miscomputes", "wrong_answer",
                              "starts at node 'second' (relu) differs"},
                             {"backend-overclaims-and-fails", "build_error", "it has no neg"},
                             {"backend-segfaults-in-run", "crash", "does not run"},
                             {"backend-hangs-in-run", "run_timeout", "isolate.seconds"},
                             {"backend-needs-its-process", "crash", "does not run"},
                             {"backend-writes-its-input", "wrong_answer", "wrote to its input"}}));

TEST_F(Containment, SoundPluginsWorkInOtherProcessesAndAreKept) {
  for (const char* name : {"pass-is-sound", "backend-is-sound"}) drop_in(saboteur(name));
  expect_relu({{"isolate", "true"}, {"verify", "true"}});
  EXPECT_THAT(reported("passes", {"name", "status", "edited"}),
              ElementsAre("pass-is-sound ran true"));
  EXPECT_THAT(stages, Contains(HasSubstr("pass-is-sound: pid=")));
  EXPECT_THAT(stages, Not(Contains(testing::EndsWith(concat("pid=", getpid())))));
  EXPECT_THAT(read_file("/proc/self/maps"), Not(HasSubstr(folder.path().string())));
}

TEST_F(Containment, AnIsolatedBackendTakesTheSamePartitions) {
  drop_in(saboteur("backend-is-sound"));
  expect_relu({{"isolate", "true"}, {"verify", "true"}, {"target", "backend-is-sound"}});
  EXPECT_THAT(reported("partitions", {"backend"}), ElementsAre("reference", "backend-is-sound"));
  EXPECT_THAT(reported("errors", {"message"}), IsEmpty());
}

TEST_F(Containment, WithoutVerifyAWrongPassGoesUnnoticed) {
  drop_in(saboteur("pass-miscomputes"));
  compile(kRelu);
  EXPECT_THAT(reported("passes", {"status"}), ElementsAre("ran"));
  compile(kRelu, {{"verify", "true"}});
  EXPECT_THAT(reported("passes", {"status", "edited"}), ElementsAre("failed false"));
}

TEST_F(Containment, ADeclaredToleranceAllowsThatMuch) {
  drop_in(saboteur("pass-is-lossy"));
  compile(kRelu, {{"verify", "true"}});
  EXPECT_THAT(reported("passes", {"status", "edited"}), ElementsAre("ran true"));
}

TEST_F(Containment, AToleranceCanDependOnAConfigKey) {
  script(R"({"kind": "pass", "name": "p", "tolerance": 0.1, "lossy_if": "p.lossy"})",
         R"("config": [{"key": "p.lossy", "default": false}])");
  in_pass = [](std::string_view, Graph& graph, const Context&) {
    const Node relu = graph.outputs()[0].producer();
    graph.replace(relu.output(), graph.add("leaky_relu", relu.inputs(), {{"alpha", 0.01}}));
  };
  compile(kRelu, {{"verify", "true"}, {"p.lossy", "true"}});
  EXPECT_THAT(reported("errors", {"code"}), IsEmpty());
  compile(kRelu, {{"verify", "true"}});
  EXPECT_THAT(reported("errors", {"code"}), ElementsAre("wrong_answer"));
}

TEST_F(Containment, RoundingThatTheGraphMagnifiesIsNoFault) {
  script(R"({"kind": "pass", "name": "p"})");
  double factor = 0;
  in_pass = [&](std::string_view, Graph& graph, const Context&) {
    const Node floor = graph.outputs()[0].producer();
    graph.set_input(floor, 0, graph.add("mul", {floor.input(0), graph.scalar(DType::f32, factor)}));
  };
  const auto errors_with = [&](double given, double input) {
    factor = given;
    const Tensors examples{f32({1}, {input})};
    compile("graft 1 input %x: f32[1] %y = floor(%x) output y = %y", {{"verify", "true"}},
            {.examples = {{"x", views_of(examples)[0]}}});
    return reported("errors", {"code"});
  };
  EXPECT_THAT(errors_with(1 - 1e-7, 3), IsEmpty());
  EXPECT_THAT(errors_with(0.8, 3.5), ElementsAre("wrong_answer"));
}

TEST_F(Containment, OpenDimensionsAndBodiesAreIsolatedAndVerified) {
  for (const char* name : {"fold-constants", "cpu-codegen", "cpu-runtime"})
    drop_in(fs::path(BUNDLED_PLUGINS) / concat(name, ".so"));
  const embed::Model model =
      compile(kOpenLoop, {{"isolate", "true"}, {"verify", "true"}, {"target", "cpu"}},
              {.opens_all_dimensions = true});
  EXPECT_THAT(run_model(model, {f32({3}, {1, -2, 3}), Tensor::of_integers(DType::i64, {}, {2})}),
              ElementsAre(f32({3}, {4, 0, 12})));
  EXPECT_THAT(warnings, IsEmpty());
  EXPECT_THAT(stages, Contains(HasSubstr("verifying the pass 'fold-constants'")));
  EXPECT_THAT(stages, Contains(HasSubstr("cpu: verifying")).Times(2));
}

TEST_F(Containment, WhatCannotBeVerifiedIsSaid) {
  drop_in(saboteur("pass-is-sound"));
  compile(R"(graft 1 input %x: f32[2] const %i: i64[1] = [7] %r = relu(%x) %y = gather(%r, %i)
             output y = %y)",
          {{"verify", "true"}});
  EXPECT_THAT(warnings, Contains(HasSubstr("cannot verify the passes")));
}

TEST_F(Containment, APluginThatIsNamedAndCrashesAtLoadIsAnError) {
  embed::PassContext context(session);
  const embed::Scope scope(context.set_bool("isolate", true));
  EXPECT_THAT(failure_of([&] { session.add_plugin(saboteur("pass-crashes-at-load").string()); }),
              AllOf(testing::StartsWith("crash: cannot use the plugin"), HasSubstr("signal 11")));
}

TEST_F(Containment, ADeviceThatTheHostCannotDereferenceIsVerified) {
  drop_in(ACCELERATOR);
  constexpr std::string_view kChain = R"(graft 1
    input %x: f32[2, 2]
    const %w: f32[2, 3] = [1, 2, 3, 4, 5, 6]
    const %v: f32[3, 1] = [1, 0, -2]
    %a = matmul(%x, %w)
    %b = matmul(%a, %v)
    %y = neg(%b)
    output y = %y)";
  for (const char* isolate : {"false", "true"}) {
    const embed::Model model =
        compile(kChain, {{"target", "accelerator"}, {"verify", "true"}, {"isolate", isolate}});
    EXPECT_THAT(run_model(model, {f32({2, 2}, {1, 0, 1, 1})}), ElementsAre(f32({2, 1}, {5, 13})));
    EXPECT_THAT(reported("partitions", {"backend"}), ElementsAre("accelerator", "reference"));
  }
}

}  // namespace
}  // namespace graft::test
