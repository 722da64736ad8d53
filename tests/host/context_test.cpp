#include <thread>

#include "host/fixture.hpp"

namespace graft::test {
namespace {

using embed::PassContext;
using embed::Scope;

class Contexts : public HostTest {
 protected:
  Contexts() {
    script(
        R"({"kind": "pass", "name": "p0", "level": 0}, {"kind": "pass", "name": "p1", "level": 1},
              {"kind": "pass", "name": "p3", "level": 3},
              {"kind": "instrument", "name": "i"}, {"kind": "instrument", "name": "j"})",
        R"("config": [{"key": "k.flag", "type": "bool", "default": true},
                         {"key": "k.count", "type": "int", "default": 7},
                         {"key": "k.ratio", "type": "float", "default": 1},
                         {"key": "k.word", "type": "string", "default": "w"}])");
  }

  // What a pass reads of its context, on a thread of its own.
  std::string seen_by_a_pass() {
    std::string seen;
    in_pass = [&](std::string_view, Graph&, const Context& context) {
      std::thread([&] {
        seen = concat(context.is_default() ? "default " : "", context.opt_level(), ' ',
                      context.get_bool("k.flag") ? "on " : "off ", context.get_int("k.count"), ' ',
                      context.get_float("k.ratio"), ' ', context.get_string("k.word"));
      }).join();
    };
    session.open_memory(kNegation).optimize();
    in_pass = nullptr;
    return seen;
  }

  Lines calls() {
    trace.clear();
    compile(kNegation);
    return trace;
  }

  PassContext outer{session};
  PassContext inner{session};
};

TEST_F(Contexts, DefaultToLevelThreeAndTheDeclaredValues) {
  EXPECT_TRUE(session.is_default_context());
  EXPECT_EQ(seen_by_a_pass(), "default 3 on 7 1 w");
  const Scope scope(outer);
  EXPECT_FALSE(session.is_default_context());
  EXPECT_EQ(seen_by_a_pass(), "3 on 7 1 w");
}

TEST_F(Contexts, InheritWhatTheyDoNotSet) {
  const Scope scope(outer.set_opt_level(1).set_int("k.count", 1).set_string("k.word", "outer"));
  inner.set_from_text("k.flag", "off")
      .set_from_text("k.count", "2")
      .set_float("k.ratio", 0.5)
      .push();
  EXPECT_EQ(seen_by_a_pass(), "1 off 2 0.5 outer");
  inner.pop();
  EXPECT_EQ(seen_by_a_pass(), "1 on 1 1 outer");
}

TEST_F(Contexts, AddUpTheirListsAndTheInnerWinsAConflict) {
  const Scope scope(
      outer.set_opt_level(0).disable_pass("p0").disable_pass("p1").require_pass("p3"));
  EXPECT_THAT(calls(), ElementsAre("p3"));
  const Scope nested(inner.require_pass("p1").disable_pass("p3"));
  EXPECT_THAT(calls(), ElementsAre("p1"));
}

TEST_F(Contexts, BelongToOneThreadAndOneSession) {
  const Scope scope(outer.set_opt_level(0));
  std::thread([&] { EXPECT_EQ(seen_by_a_pass(), "default 3 on 7 1 w"); }).join();
  EXPECT_TRUE(embed::Session(0).is_default_context());
}

TEST_F(Contexts, ArePoppedInOrder) {
  const Scope scope(outer);
  const Scope nested(inner);
  EXPECT_THAT(failure_of([&] { outer.pop(); }), HasSubstr("not this thread's innermost"));
}

TEST_F(Contexts, RefuseWhatIsUnknownOrOfTheWrongType) {
  const auto expect_refusal = [](const std::function<void()>& body, const std::string& cause) {
    EXPECT_THAT(failure_of(body), AllOf(HasSubstr("invalid_usage: "), HasSubstr(cause)));
  };
  expect_refusal([&] { outer.set_int("k.cuont", 1); }, "did you mean 'k.count'?");
  expect_refusal([&] { outer.require_pass("p11"); }, "did you mean 'p1'?");
  expect_refusal([&] { outer.add_instrument("tracer"); }, "the choices are i, j");
  expect_refusal([&] { outer.set_string("k.count", "7"); }, "takes an integer, not '7'");
  expect_refusal([&] { outer.set_from_text("k.count", "7x"); }, "takes an integer");
  expect_refusal([&] { outer.set_from_text("k.ratio", "nan"); }, "takes a number");
  expect_refusal([&] { outer.set_int("threads", -1); }, "from 0 to 1024");
  expect_refusal([&] { outer.set_string("error.on_limit", "stop"); }, "'continue' or 'abort'");
  expect_refusal([&] { outer.set_opt_level(4); }, "from 0 to 3");
}

TEST_F(Contexts, FailAPluginThatReadsAnUndeclaredKey) {
  in_pass = [](std::string_view, Graph&, const Context& context) { context.get_int("k.word"); };
  compile(kNegation);
  EXPECT_THAT(reported("errors", {"code", "message"}),
              Contains(AllOf(HasSubstr("invalid_usage"), HasSubstr("k.word"))));
}

TEST_F(Contexts, ComeBackFromTheirSnapshot) {
  outer.set_opt_level(2)
      .disable_pass("p1")
      .require_pass("p3")
      .add_instrument("j")
      .set_float("k.ratio", 2)
      .push();
  const std::string snapshot = session.context_json();
  const Lines expected = calls();
  outer.pop();
  const Scope scope(inner.load_json(snapshot));
  EXPECT_EQ(session.context_json(), snapshot);
  EXPECT_EQ(calls(), expected);
  EXPECT_EQ(seen_by_a_pass(), "2 on 7 2 w");
}

TEST_F(Contexts, AreReadFromFilesAsEditorsSaveThem) {
  const std::string plain = "{\"version\": 1.0, // a note\r\n\"config\": {\"k.count\": 9.0}}\r\n";
  for (const std::string& text : {plain, "\xef\xbb\xbf" + plain}) {
    PassContext context(session);
    const Scope scope(context.load_json(text));
    EXPECT_EQ(seen_by_a_pass(), "3 on 9 1 w");
  }
}

TEST_F(Contexts, TakeNothingFromABadFile) {
  for (const auto& test : std::map<std::string, std::string>{
           {R"({"opt_level": 0})", "invalid_input: the field 'version' is missing"},
           {R"({"version": 2})", "unsupported: its format has version 2"},
           {R"({"version": 1, "opt-level": 0})", "did you mean 'opt_level'?"},
           {R"({"version": 1, "opt_level": 0, "opt_level": 1})", "occurs twice"},
           {R"({"version": 1, "opt_level": 0, "config": {"k.flag": 1}})", "takes true or false"},
           {R"({"version": 1, "required_passes": ["p1"], "disabled_passes": ["p1"]})",
            "both required and disabled"},
           {std::string(100000, '['), "nested too deeply"}}) {
    EXPECT_THAT(failure_of([&] { outer.load_json(test.first); }), HasSubstr(test.second));
  }
  const Scope scope(outer);
  EXPECT_EQ(seen_by_a_pass(), "3 on 7 1 w");
}

TEST_F(Contexts, EnterInstrumentsInOrderAndExitThemInReverse) {
  outer.set_opt_level(0).add_instrument("j").push();
  inner.add_instrument("i").add_instrument("j").push();
  compile(kNegation);
  inner.pop();
  outer.pop();
  EXPECT_THAT(trace, ElementsAre("enter j", "enter i", "j before p0", "i before p0", "p0",
                                 "i after p0", "j after p0", "exit i", "exit j"));
}

TEST_F(Contexts, ExitTheInstrumentsOfAThreadThatEnds) {
  std::thread([&] { outer.add_instrument("i").add_instrument("j").push(); }).join();
  EXPECT_THAT(trace, ElementsAre("enter i", "enter j", "exit j", "exit i"));
}

TEST_F(Contexts, LetAnInstrumentVetoOnlyAPassThatIsNotRequired) {
  vetoed = "p1";
  const Scope scope(outer.add_instrument("i"));
  EXPECT_THAT(calls(), AllOf(Contains("p0"), Not(Contains("p1"))));
  EXPECT_THAT(reported("passes", {"name", "status", "reason"}),
              Contains("p1 skipped an instrument vetoed it"));
  const Scope nested(inner.require_pass("p1"));
  EXPECT_THAT(calls(), Contains("p1"));
}

TEST_F(Contexts, LendInstrumentsAGraphThatTheyCannotEdit) {
  Lines outcomes;
  in_hook = [&](Graph& graph) {
    outcomes.push_back(failure_of([&] { graph.replace(graph.outputs()[0], graph.inputs()[0]); }));
  };
  const Scope scope(outer.set_opt_level(0).add_instrument("i"));
  expect_negation();
  EXPECT_THAT(outcomes, ElementsAre(HasSubstr("invalid_usage: ")));
}

}  // namespace
}  // namespace graft::test
