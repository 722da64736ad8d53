#include "host/fixture.hpp"
#include "host/toys/backends.hpp"
#include "support/compare.hpp"
#include "support/samples.hpp"

namespace graft::test {
namespace {

class Partitioning : public HostTest {
 protected:
  Partitioning() { register_toy_backends(session); }

  // The partitions in order, having checked that they compute what `reference` alone does.
  Lines partition(std::string_view body, Config config) {
    const std::string text = concat("graft 1\ninput %x: f32[4]\n", body, '\n');
    const embed::Model plain = compile(text);
    config.insert({"target", "a,b"});
    const Tensors inputs = random_inputs(plain);
    EXPECT_TRUE(is_close(run_model(compile(text, config), inputs), run_model(plain, inputs)))
        << text;
    return reported("partitions", {"backend", "ops"});
  }
};

constexpr std::string_view kDiamond =
    "%n = neg(%x) from \"first\"\n%e = exp(%n) from \"second\"\n%s = add(%n, %e)\n%m = abs(%x)\n"
    "output s = %s\noutput m = %m";

TEST_F(Partitioning, JoinsAllThatNoCycleKeepsApart) {
  EXPECT_THAT(partition(kDiamond, {{"a.ops", "neg exp add abs"}}),
              ElementsAre(R"(a {"abs":1,"add":1,"exp":1,"neg":1})"));
  EXPECT_THAT(partition(kDiamond, {{"a.ops", "neg add abs"}, {"b.ops", "exp neg"}}),
              ElementsAre(R"(a {"abs":1,"neg":1})", R"(b {"exp":1})", R"(a {"add":1})"));
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Partitioning, KeepsWorkOnConstantsWithItsReader) {
  EXPECT_THAT(partition("const %w: f32[] = [2]\n%v = abs(%w)\n%n = neg(%x)\n%e = exp(%n)\n%y = "
                        "mul(%e, %v)\noutput y = %y",
                        {{"a.ops", "abs neg mul"}, {"b.ops", "exp"}}),
              ElementsAre(R"(a {"neg":1})", R"(b {"exp":1})", R"(a {"abs":1,"mul":1})"));
}

TEST_F(Partitioning, ReportsAFallbackToReferenceWithTheReasons) {
  partition(kDiamond, {{"a.ops", "neg add abs"}});
  EXPECT_THAT(warnings,
              ElementsAre("falling back to the slow 'reference' backend for 1 of 4 nodes:\n"
                          "  exp (1 node, 'second'); a: not listed; b: not listed"));
  EXPECT_THAT(reported("declined", {"backend", "op", "node", "reason"}),
              Contains("a exp second not listed"));
}

TEST_F(Partitioning, WithoutFallbackRefusesAllUnsupportedOpsAtOnce) {
  EXPECT_EQ(failure_of([&] {
              partition(kDiamond, {{"a.ops", "add"}, {"b.ops", "abs"}, {"fallback", "false"}});
            }),
            "unsupported: model: with fallback off, no backend takes 2 nodes:\n"
            "  exp (1 node, 'second'); a: not listed; b: not listed\n"
            "  neg (1 node, 'first'); a: not listed; b: not listed");
}

TEST_F(Partitioning, WithoutFallbackUsesOnlyTheFirstBackendsDevice) {
  Config config{{"target", "left,a,right"},
                {"left.ops", "neg add abs"},
                {"a.ops", "exp"},
                {"fallback", "false"}};
  EXPECT_THAT(failure_of([&] { partition(kDiamond, config); }),
              HasSubstr("no backend takes 1 node"));
  config["right.ops"] = "exp";
  EXPECT_THAT(partition(kDiamond, config), Contains(R"(right {"exp":1})"));
}

TEST_F(Partitioning, HandsADeclinedPartitionOnAndCountsNoFailure) {
  EXPECT_THAT(
      partition(kDiamond, {{"a.ops", "neg add abs"}, {"a.declines", "add"}, {"b.ops", "exp add"}}),
      ElementsAre(R"(a {"abs":1,"neg":1})", R"(b {"add":1,"exp":1})"));
  EXPECT_THAT(reported("errors", {}), IsEmpty());
}

constexpr std::string_view kComposites =
    "%r = relu(%x)\n%y = softmax(%r) {axis = 0}\noutput y = %y";

TEST_F(Partitioning, OffersACompositeAndThenItsExpansionBeforeTheNextBackend) {
  EXPECT_THAT(
      partition(kComposites, {{"a.ops", "relu max reduce sub exp div"}, {"b.ops", "softmax"}}),
      ElementsAre(AllOf(HasSubstr(R"("relu":1)"), HasSubstr(R"("exp":1)"))));
  EXPECT_THAT(report, HasSubstr(R"("softmax": 1)"));
}

TEST_F(Partitioning, KeepsAnExpansionOnlyIfTheBackendTakesAllOfIt) {
  const Lines expected{R"(a {"max":1})", R"(b {"softmax":1})"};
  EXPECT_EQ(partition(kComposites, {{"a.ops", "max reduce sub div"}, {"b.ops", "softmax"}}),
            expected);
  EXPECT_THAT(reported("declined", {"reason"}), ElementsAre(HasSubstr("its expansion needs exp")));
}

TEST_F(Partitioning, OffersACompositeWholeAfterItsExpansionWasDeclined) {
  EXPECT_THAT(partition("%y = relu(%x)\noutput y = %y",
                        {{"a.ops", "max"}, {"a.declines", "max"}, {"b.ops", "relu"}}),
              ElementsAre(R"(b {"relu":1})"));
}

TEST_F(Partitioning, RefusesAGroupThatAPathLeavesAndReenters) {
  std::vector<bool> answers;
  toy_claim = [&](Offer& offer) {
    const std::vector<Node> nodes = offer.nodes();
    answers = {offer.claim({nodes[0], nodes[2]}), offer.claim({nodes[0], nodes[1]}),
               offer.claim({nodes[1], nodes[2]}), offer.claim({Node({}, 999)})};
  };
  partition(kDiamond, {});
  EXPECT_THAT(answers, ElementsAre(false, true, false, false));
}

TEST_F(Partitioning, RefusesAGroupThatWouldFormACycleWithAnother) {
  std::vector<bool> answers;
  toy_claim = [&](Offer& offer) {
    const std::vector<Node> nodes = offer.nodes();
    answers = {offer.claim({nodes[0], nodes[3]}), offer.claim({nodes[1], nodes[2]})};
  };
  partition("%a = neg(%x)\n%b = abs(%x)\n%c = exp(%a)\n%d = exp(%b)\noutput c = %c\noutput d = %d",
            {});
  EXPECT_THAT(answers, ElementsAre(true, false));
}

TEST_F(Partitioning, NeedsNoBackendForOutputsThatAreGivenEmptyOrUnneeded) {
  const embed::Model model = compile(
      "graft 1\ninput %x: f32[2]\nconst %c: f32[1] = [7]\n%dead = exp(%x)\n%n = neg(%x)\n"
      "%none = slice(%x) {starts = [0], shape = [0]}\n"
      "output x = %x\noutput c = %c\noutput n = %n\noutput again = %n\noutput none = %none\n",
      {{"target", "a"}, {"a.ops", "neg"}, {"fallback", "false"}});
  EXPECT_THAT(run_model(model, {f32({2}, {1, 2})}),
              ElementsAre(f32({2}, {1, 2}), f32({1}, {7}), f32({2}, {-1, -2}), f32({2}, {-1, -2}),
                          f32({0}, {})));
}

TEST_F(Partitioning, ComputesTheSameForRandomGraphsClaimsAndDevices) {
  Random random(1);
  toy_claim = [&](Offer& offer) {
    const std::vector<Node> nodes = offer.nodes();
    const auto any = [&] { return nodes[random.integer(0, std::ssize(nodes) - 1)]; };
    for (size_t i = 0; i < nodes.size() / 3; ++i) offer.claim({any(), any(), any()});
  };
  for (int round = 0; round < 200; ++round) {
    std::string body = "const %0: f32[4] = [1, -1, 0.5, 2]\n%1 = neg(%x)\n";
    const int64_t count = random.integer(3, 30);
    for (int64_t i = 2; i <= count; ++i) {
      const auto earlier = [&] {
        return concat('%', random.integer(std::max<int64_t>(0, i - 6), i - 1));
      };
      body += random.chance(0.5)
                  ? concat('%', i, " = ", random.pick({"neg", "tanh", "relu", "sin"}), '(',
                           earlier(), ")\n")
                  : concat('%', i, " = ", random.pick({"add", "sub", "max"}), '(', earlier(), ", ",
                           earlier(), ")\n");
      if (i == count || random.chance(0.2)) body += concat("output y = %", i, '\n');
    }
    partition(body, {{"target", random.pick({"a,left,far,right,b", "far,left,a,b,right"})},
                     {"left.ops", "add max"},
                     {"right.ops", "tanh"},
                     {"far.ops", "sub"},
                     {"b.ops", "sin"}});
    ASSERT_THAT(reported("errors", {"message"}), IsEmpty());
  }
}

class Devices : public Partitioning {
 protected:
  embed::Model compile_chain(const Config& config, const embed::CompileOptions& options = {}) {
    return compile(
        "graft 1\ninput %x: f32[2]\n%a = neg(%x)\n%b = abs(%a)\n%c = add(%b, %x)\noutput y = %c\n",
        config, options);
  }
  static void expect_result(const embed::Model& model) {
    EXPECT_THAT(run_model(model, {f32({2}, {1, -2})}), ElementsAre(f32({2}, {2, 0})));
  }

  const Config on_one_device{
      {"target", "left,right"}, {"left.ops", "neg add"}, {"right.ops", "abs"}};
};

TEST_F(Devices, KeepTensorsBetweenRuntimesThatShareThem) {
  {
    const embed::Model model = compile_chain(on_one_device);
    expect_result(model);
    const int allocations = device_counts.allocations;
    expect_result(model);
    EXPECT_EQ(device_counts.opened, 1);
    EXPECT_EQ(device_counts.uploads, 2);
    EXPECT_EQ(device_counts.downloads, 2);
    EXPECT_EQ(device_counts.waits, 2);
    EXPECT_EQ(device_counts.allocations, allocations);
    EXPECT_EQ(allocations, 3);  // The result takes the place of the first temporary.
  }
  EXPECT_EQ(device_counts.live_buffers, 0);
}

TEST_F(Devices, AreWaitedForOnceHoweverManyOutputsThereAre) {
  const embed::Model model = compile(
      "graft 1\ninput %x: f32[1]\n%a = neg(%x)\n%b = abs(%a)\n"
      "output a = %a\noutput again = %a\noutput b = %b\n",
      on_one_device);
  EXPECT_THAT(run_model(model, {f32({1}, {3})}),
              ElementsAre(f32({1}, {-3}), f32({1}, {-3}), f32({1}, {3})));
  EXPECT_EQ(device_counts.waits, 1);
}

TEST_F(Devices, AreNotWaitedForAgainAfterTheHostsLastPartition) {
  const embed::Model model =
      compile_chain({{"target", "left,a"}, {"left.ops", "neg abs"}, {"a.ops", "add"}});
  expect_result(model);
  EXPECT_EQ(device_counts.waits, 1);
}

TEST_F(Devices, LetARuntimeFailOnceTheirWorkIsDone) {
  const embed::Model model = compile_chain(on_one_device);
  device_counts.fails_conclusion = true;
  EXPECT_THAT(failure_of([&] { expect_result(model); }), HasSubstr("a flag is set"));
  device_counts.fails_conclusion = false;
  expect_result(model);
}

TEST_F(Devices, ThatAreMissingAreReportedOnceAndTheNextBackendTakesOver) {
  device_counts.is_unplugged = true;
  Config config = on_one_device;
  config["target"] = "left,right,a";
  config["a.ops"] = "neg abs add";
  expect_result(compile_chain(config));
  EXPECT_THAT(reported("partitions", {"backend"}), ElementsAre("a"));
  EXPECT_THAT(reported("errors", {"source", "code"}), ElementsAre("toys device_error"));
  EXPECT_THAT(warnings, ElementsAre("the device 'sim' of the plugin 'toys' failed: plug it in; its "
                                    "nodes go to the next backend that does not need it"));
  config["fallback"] = "false";
  EXPECT_EQ(failure_of([&] { compile_chain(config); }),
            "device_error: model: the device 'sim' of the plugin 'toys' failed: plug it in");
}

TEST_F(Devices, ServeTheNextBackendWhenARuntimeCannotWorkHere) {
  device_counts.lacks_library = true;
  Config config{{"target", "left,right"}, {"left.ops", "neg"}, {"right.ops", "neg abs add"}};
  expect_result(compile_chain(config));
  EXPECT_THAT(reported("partitions", {"backend"}), ElementsAre("right"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("install libleft; its nodes go to the next")));
  config["fallback"] = "false";
  EXPECT_THAT(failure_of([&] { compile_chain(config); }), HasSubstr("install libleft"));
}

TEST_F(Devices, AreNeededToLoadAModelForDeploymentAndNotToCompileIt) {
  device_counts.is_unplugged = device_counts.lacks_library = true;
  const embed::Model model = compile_chain(on_one_device, {.is_for_deployment = true});
  EXPECT_THAT(warnings, IsEmpty());
  const std::string refusal =
      "device_error: model: the model was compiled for the backend 'left', which cannot run here: ";
  EXPECT_EQ(failure_of([&] { model.load(); }),
            refusal + "the device 'sim' of the plugin 'toys' failed: plug it in");
  device_counts.is_unplugged = false;
  EXPECT_EQ(failure_of([&] { model.load(); }), refusal + "install libleft");
  device_counts.lacks_library = false;
  expect_result(model);
}

TEST_F(Devices, ListTheirHardwareOrSayWhyThereIsNone) {
  EXPECT_THAT(
      rows(session.devices_json(), "", {"name", "status", "hardware"}),
      Contains(R"(sim ok [{"chosen":true,"details":"1 KiB","name":"Card","setting":"slot=0"}])"));
  device_counts.is_unplugged = true;
  EXPECT_THAT(rows(session.devices_json(), "", {"name", "status", "hardware"}),
              Contains("sim unavailable: plug it in []"));
}

TEST_F(Devices, ReachEachOtherByWayOfTheHost) {
  expect_result(
      compile_chain({{"target", "left,far"}, {"left.ops", "neg add"}, {"far.ops", "abs"}}));
  EXPECT_EQ(device_counts.uploads, 3);
  EXPECT_EQ(device_counts.downloads, 3);
}

TEST_F(Devices, AreDrainedAfterAFailureAndServeTheNextRun) {
  const embed::Model model = compile_chain(on_one_device);
  device_counts.fails_downloads = true;
  EXPECT_EQ(
      failure_of([&] { run_model(model, random_inputs(model)); }),
      "device_error: model: the device 'sim' of the plugin 'toys' failed: the cable is loose");
  EXPECT_EQ(device_counts.queued, 0);
  device_counts.fails_downloads = false;
  expect_result(model);
}

}  // namespace
}  // namespace graft::test
