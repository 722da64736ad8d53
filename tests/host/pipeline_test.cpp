#include "host/fixture.hpp"

namespace graft::test {
namespace {

using embed::Scope;

constexpr std::string_view kOpenNegation =
    "graft 1\nsymbol n: 1..8\ninput %x: f32[n]\n%y = neg(%x)\noutput y = %y\n";

class Pipeline : public HostTest {
 protected:
  // Each is a pass's name, with more of its manifest entry after a colon.
  void passes(const Lines& entries) {
    std::string provides;
    for (const std::string& entry : entries) {
      const size_t colon = entry.find(':');
      provides += concat(provides.empty() ? "" : ", ", R"({"kind": "pass", "name": ")",
                         entry.substr(0, colon), '"',
                         colon == std::string::npos ? "" : "," + entry.substr(colon + 1), '}');
    }
    script(provides);
  }

  Lines order() {
    trace.clear();
    const Scope scope(context);
    compile(kNegation);
    return trace;
  }

  embed::PassContext context{session};
};

TEST_F(Pipeline, RunsAPassThatIsWithinTheLevelOrRequired) {
  passes({R"(a: "level": 0)", R"(b: "level": 2)", R"(c: "level": 3)", R"(d: "opt_in": true)",
          R"(e: "backends": ["opencl"])", R"(f: "backends": ["reference"])"});
  context.set_opt_level(2);
  EXPECT_THAT(order(), ElementsAre("a", "b", "f"));
  EXPECT_THAT(reported("passes", {"name", "status", "reason"}),
              ElementsAre("a ran", "b ran", "f ran", "c skipped it needs level 3",
                          "d skipped it is opt-in", "e skipped it serves only opencl"));
  context.set_opt_level(0).require_pass("c").require_pass("d").disable_pass("a");
  EXPECT_THAT(order(), ElementsAre("c", "d"));
}

TEST_F(Pipeline, OrdersByPhaseThenConstraintsThenName) {
  passes({R"(a: "phase": "cleanup")", R"(b: "after": ["d", "absent"])", "c", "d",
          R"(e: "before": ["c"])", R"(z: "phase": "canonicalize")", R"(y: "phase": "lower")"});
  EXPECT_THAT(order(), ElementsAre("z", "d", "b", "e", "c", "y", "a"));
}

TEST_F(Pipeline, ResolvesPrerequisitesTransitively) {
  passes({R"(a: "level": 0, "requires": ["b"])", R"(b: "opt_in": true, "requires": ["c"])",
          R"(c: "level": 3)"});
  context.set_opt_level(0);
  EXPECT_THAT(order(), ElementsAre("c", "b", "a"));
}

TEST_F(Pipeline, SkipsAndReportsAnOptionalPassWhosePrerequisiteIsDisabled) {
  passes({R"(a: "requires": ["b"])", R"(b: "opt_in": true, "requires": ["c"])", "c"});
  context.disable_pass("c");
  EXPECT_THAT(order(), IsEmpty());
  EXPECT_THAT(warnings, ElementsAre("the pass 'a' is skipped: its prerequisite 'c' is disabled"));
  context.require_pass("a");
  EXPECT_EQ(
      failure_of([&] { order(); }),
      "invalid_usage: model: the required pass 'a' cannot run: its prerequisite 'c' is disabled");
}

TEST_F(Pipeline, SkipsAPassWhosePrerequisiteFailed) {
  passes({R"(a: "requires": ["b"])", "b"});
  in_pass = [](std::string_view, Graph&, const Context&) { throw internal_error("no"); };
  EXPECT_THAT(order(), ElementsAre("b"));
  EXPECT_THAT(reported("passes", {"name", "status"}), ElementsAre("b failed", "a skipped"));
}

TEST_F(Pipeline, NamesBothPassesOfACycle) {
  passes({R"(a: "requires": ["b"])", R"(b: "requires": ["a"])",
          R"(c: "after": ["d"], "before": ["d"])", "d"});
  EXPECT_THAT(failure_of([&] { order(); }), HasSubstr("'a' needs 'b' needs 'a'"));
  context.disable_pass("a").disable_pass("b");
  EXPECT_THAT(failure_of([&] { order(); }), HasSubstr("'c' comes after 'd' comes after 'c'"));
}

TEST_F(Pipeline, RunsNamedPassesInTheGivenOrder) {
  passes({"a", R"(b: "requires": ["c"])", "c", "d"});
  const embed::Source source = session.open_memory(kNegation);
  EXPECT_THAT(source.optimize({}, Lines{"b", "a", "b"}), HasSubstr("neg("));
  source.optimize({}, Lines{});
  EXPECT_THAT(trace, ElementsAre("c", "b", "a", "b"));
}

TEST_F(Pipeline, KeepsSymbolsFromAPassThatDoesNotTakeThem) {
  passes({"a"});
  const embed::Source source = session.open_memory(kOpenNegation);
  EXPECT_THAT(source.optimize(), HasSubstr("f32[n]"));
  EXPECT_THAT(trace, IsEmpty());
  EXPECT_THAT(source.optimize({.shapes = {{"x", {4}}}}), HasSubstr("f32[4]"));
  EXPECT_THAT(trace, ElementsAre("a"));
}

TEST_F(Pipeline, KeepsSymbolsFromAnInstrumentThatDoesNotTakeThem) {
  script(R"({"kind": "pass", "name": "a"})", R"("symbolic_extents": true)");
  drop_in(fault("failing"));
  const Scope scope(context.add_instrument("failing"));
  session.open_memory(kOpenNegation).optimize();
  EXPECT_THAT(trace, ElementsAre("a"));
  EXPECT_THAT(details, ElementsAre("failing: enter"));
}

TEST_F(Pipeline, EvaluatesConstantsWithoutPassesOrANotice) {
  passes({"a"});
  std::vector<float> computed;
  in_pass = [&](std::string_view, Graph& graph, const Context&) {
    const Value numbers = graph.constant<float>(DType::f32, {2}, {3, -4});
    const Value squares = graph.add("mul", {numbers, numbers});
    computed = graph.evaluate(graph.add("sub", {squares, numbers})).to_vector<float>();
  };
  EXPECT_THAT(order(), ElementsAre("a"));
  EXPECT_THAT(computed, ElementsAre(6, 20));
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Pipeline, StopsWhenCancelledAndCountsThatAsNoFailure) {
  passes({"a", "b"});
  std::atomic<bool> cancelled = false;
  in_pass = [&](std::string_view, Graph&, const Context& inside) {
    cancelled = true;
    inside.throw_if_cancelled();
  };
  EXPECT_EQ(failure_of([&] { compile(kNegation, {}, {.cancelled = &cancelled}); }),
            "cancelled: cancelled");
  EXPECT_THAT(trace, ElementsAre("a"));
  EXPECT_THAT(warnings, IsEmpty());
}

}  // namespace
}  // namespace graft::test
