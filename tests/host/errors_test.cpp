#include "host/fixture.hpp"

namespace graft::test {
namespace {

using embed::Scope;

class ErrorPolicy : public HostTest {
 protected:
  // Compiles with passes of one plugin, which end with these codes.
  void compile_with_outcomes(const std::vector<graft_code>& codes, const Config& config) {
    std::string provides;
    for (size_t i = 0; i < codes.size(); ++i)
      provides += concat(i ? ", " : "", R"({"kind": "pass", "name": ")", i, "\"}");
    script(provides);
    in_pass = [codes](std::string_view name, Graph&, const Context&) {
      if (const graft_code code = codes[name[0] - '0']) throw Error(code, concat("mishap ", name));
    };
    compile(kNegation, config);
  }

  static Config failing_at(const std::string& function, Config more = {}) {
    more.insert({{"target", "failing,reference"}, {"failing.at", function}});
    return more;
  }

  const Config strict{{"error.limit", "1"}, {"error.on_limit", "abort"}};
  embed::PassContext context{session};
};

TEST_F(ErrorPolicy, RollsBackAPassThatThrows) {
  drop_in(fault("thrower"));
  expect_negation();
  EXPECT_THAT(reported("passes", {"name", "status"}),
              ElementsAre("throws failed", "throws-unguarded failed"));
  EXPECT_THAT(reported("errors", {"source", "code"}),
              ElementsAre("thrower internal", "thrower internal"));
  EXPECT_THAT(warnings,
              ElementsAre("the pass 'throws' of the plugin 'thrower' failed: the shelf is empty; "
                          "its edits are undone",
                          HasSubstr("an exception left the plugin: the shelf is empty")));
}

TEST_F(ErrorPolicy, RollsBackAPassThatLeavesAnInvalidGraph) {
  drop_in(fault("cyclic"));
  script(R"({"kind": "instrument", "name": "i"})");
  const Scope scope(context.add_instrument("i"));
  expect_negation();
  EXPECT_THAT(warnings,
              ElementsAre(HasSubstr("the pass 'cyclic' failed: it left an invalid graph")));
  EXPECT_THAT(trace, Contains("i after cyclic failed"));
}

TEST_F(ErrorPolicy, FailsTheCompileWithARequiredPassAndStillReports) {
  drop_in(fault("cyclic"));
  const Scope scope(context.require_pass("cyclic"));
  EXPECT_THAT(failure_of([&] { compile(kNegation); }),
              HasSubstr("internal: model: the pass 'cyclic' failed"));
  EXPECT_THAT(reported("passes", {"name", "status"}), ElementsAre("cyclic failed"));
  EXPECT_THAT(reported("errors", {"source"}), ElementsAre("cyclic"));
}

TEST_F(ErrorPolicy, DisablesAnInstrumentThatFailsAndStillExitsIt) {
  drop_in(fault("failing"));
  script(R"({"kind": "pass", "name": "a"}, {"kind": "pass", "name": "b"})");
  context.add_instrument("failing").set_string("failing.at", "before_pass").push();
  expect_negation();
  context.pop();
  EXPECT_THAT(trace, ElementsAre("a", "b"));
  EXPECT_THAT(warnings, ElementsAre("the instrument 'failing' failed: as planned; it is disabled"));
  EXPECT_THAT(details, ElementsAre("failing: enter", "failing: before_pass", "failing: exit"));
}

TEST_F(ErrorPolicy, ExitsEachInstrumentThatEnteredWhateverFailed) {
  drop_in(fault("failing"));
  script(R"({"kind": "instrument", "name": "i"}, {"kind": "instrument", "name": "j"})");
  context.add_instrument("i").add_instrument("failing").add_instrument("j");

  context.set_string("failing.at", "enter").push();
  expect_negation();
  context.pop();
  EXPECT_THAT(reported("errors", {"source"}), ElementsAre("failing"));
  EXPECT_THAT(details, ElementsAre("failing: enter"));
  EXPECT_THAT(std::exchange(trace, {}), ElementsAre("enter i", "enter j", "exit j", "exit i"));

  context.set_int("error.limit", 1).set_string("error.on_limit", "abort");
  EXPECT_THAT(failure_of([&] { context.push(); }), HasSubstr("as planned"));
  EXPECT_THAT(std::exchange(trace, {}), ElementsAre("enter i", "exit i"));

  context.set_string("failing.at", "exit").push();
  EXPECT_THAT(failure_of([&] { context.pop(); }), HasSubstr("as planned"));
  EXPECT_THAT(trace, ElementsAre("enter i", "enter j", "exit j", "exit i"));
  EXPECT_TRUE(session.is_default_context());
}

TEST_F(ErrorPolicy, OffersAFailedCodegensNodesToTheNextBackend) {
  drop_in(fault("failing"));
  for (const char* function : {"create", "claim", "compile"}) {
    warnings.clear();
    expect_negation(failing_at(function));
    EXPECT_THAT(reported("errors", {"source", "code"}), ElementsAre("failing build_error"));
    EXPECT_THAT(reported("partitions", {"backend"}), ElementsAre("reference"));
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("the codegen 'failing' failed: as planned"),
                                      HasSubstr("falling back")));
    EXPECT_EQ(
        failure_of([&] { compile(kNegation, failing_at(function, {{"fallback", "false"}})); }),
        "build_error: model: the codegen 'failing' failed: as planned");
  }
}

TEST_F(ErrorPolicy, FailsOnlyTheCallWhenARuntimeFails) {
  drop_in(fault("failing"));
  for (const char* function : {"load", "create_state", "run"}) {
    const embed::Model model = compile(kNegation, failing_at(function));
    for (int attempt = 0; attempt < 2; ++attempt) {
      EXPECT_EQ(failure_of([&] { run_model(model, random_inputs(model)); }),
                "device_error: model: the runtime 'failing' failed: as planned");
    }
  }
}

TEST_F(ErrorPolicy, WarnsOnceAtTheLimitAndReturnsToNormalAfterASuccess) {
  constexpr graft_code kBad = GRAFT_INTERNAL;
  compile_with_outcomes({kBad, kBad, kBad, kBad, GRAFT_OK, kBad}, {{"error.limit", "2"}});
  EXPECT_THAT(warnings,
              ElementsAre(HasSubstr("mishap 0"), HasSubstr("reached error.limit with 2 failures"),
                          AllOf(HasSubstr("mishap 5"), Not(HasSubstr("error.limit")))));
  EXPECT_THAT(details, ElementsAre(HasSubstr("mishap 2"), HasSubstr("mishap 3")));
  EXPECT_EQ(reported("errors", {"code"}).size(), 5);
}

TEST_F(ErrorPolicy, AbortsAtTheLimitWhichInvalidCandidatesDoNotCountTowards) {
  EXPECT_THAT(failure_of([&] {
                compile_with_outcomes({GRAFT_CRASH, GRAFT_OK, GRAFT_CRASH, GRAFT_INVALID_CANDIDATE,
                                       GRAFT_CRASH, GRAFT_OK},
                                      {{"error.limit", "2"}, {"error.on_limit", "abort"}});
              }),
              AllOf(HasSubstr("crash: "), HasSubstr("mishap 4; stopping"),
                    HasSubstr("2 failures in a row")));
  EXPECT_EQ(reported("passes", {"name"}).size(), 5);
  EXPECT_EQ(reported("errors", {"code"}).size(), 4);
}

TEST_F(ErrorPolicy, CountsForEachPluginWithinOneCall) {
  drop_in(fault("cyclic"));
  drop_in(fault("thrower"));
  const Scope scope(context.disable_pass("throws-unguarded"));
  for (int call = 0; call < 2; ++call)
    expect_negation({{"error.limit", "2"}, {"error.on_limit", "abort"}});
  EXPECT_THAT(failure_of([&] { compile(kNegation, strict); }), HasSubstr("1 failure in a row"));
}

TEST_F(ErrorPolicy, TurnsACodeThatIsNotInTheTableIntoInternal) {
  compile_with_outcomes({-7}, {});
  EXPECT_THAT(reported("errors", {"code", "message"}),
              ElementsAre(AllOf(HasSubstr("internal "), HasSubstr("code -7"))));
}

}  // namespace
}  // namespace graft::test
