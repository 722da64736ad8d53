#include <gmock/gmock.h>

#include "graft/pass.hpp"
#include "support/run.hpp"

namespace graft::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;
using testing::StartsWith;

constexpr std::string_view kGraph = R"(graft 1
  input %x: f32[3]
  const %c: f32[3] = [11, 22, 33]
  %sum = add(%x, %c)
  %y = neg(%sum)
  output y = %y)";

void drop_neg(Graph& graph, const Context& /*context*/) {
  for (const Node node : graph.nodes("neg")) graph.replace(node.output(), node.input(0));
}
void idle(Graph& /*graph*/, const Context& /*context*/) {}
void broken(Graph& /*graph*/, const Context& /*context*/) { throw internal_error("broken"); }

constexpr std::string_view kManifest = R"({"name": "test-passes", "provides": [
  {"kind": "pass", "name": "drop-neg", "opt_in": true},
  {"kind": "pass", "name": "idle", "opt_in": true},
  {"kind": "pass", "name": "broken", "opt_in": true}]})";

const void* entry(graft_str interface_name, graft_str name) {
  return find_provided({pass<drop_neg>("drop-neg"), pass<idle>("idle"), pass<broken>("broken")},
                       interface_name, name);
}

// The messages that the user sees, when each of `pipelines` runs under one context.
std::vector<std::string> watch(const std::string& instrument,
                               const std::vector<std::vector<std::string>>& pipelines,
                               const std::map<std::string, std::string>& config = {}) {
  std::vector<std::string> messages;
  embed::Session session(GRAFT_SEARCH_BUNDLED);
  session.register_plugin(kManifest, entry);
  session.set_log(GRAFT_LOG_NOTICE,
                  [&](graft_log_level, std::string_view text) { messages.emplace_back(text); });
  embed::PassContext context =
      make_context(session, {.config = config, .instruments = {instrument}});
  context.push();
  for (const auto& passes : pipelines) {
    const Error error = error_of([&] { session.open_memory(kGraph).optimize({}, passes); });
    EXPECT_EQ(error.code() != GRAFT_OK, passes.back() == "broken") << error.what();
  }
  context.pop();
  return messages;
}

TEST(Timing, SumsTheRunsOfEachPassInOneTable) {
  EXPECT_THAT(watch("timing", {{"idle", "drop-neg"}, {"idle", "broken"}}),
              ElementsAre(MatchesRegex(" +ms  runs  pass\n"
                                       " +[0-9]+\\.[0-9]{3}     2  idle\n"
                                       " +[0-9]+\\.[0-9]{3}     1  drop-neg\n"
                                       " +[0-9]+\\.[0-9]{3}     1  broken \\(1 failed\\)\n"
                                       " +[0-9]+\\.[0-9]{3}     4  total \\(1 failed\\)\n")));
}

TEST(Timing, SaysSoIfNoPassRan) {
  EXPECT_THAT(watch("timing", {}), ElementsAre(HasSubstr("no pass ran")));
}

TEST(PrintIr, PrintsAfterEveryPassByDefault) {
  EXPECT_THAT(watch("print-ir", {{"idle", "drop-neg"}}),
              ElementsAre(AllOf(StartsWith("# after idle\ngraft 1\n"), HasSubstr("neg(")),
                          AllOf(StartsWith("# after drop-neg\n"), Not(HasSubstr("neg(")))));
}

TEST(PrintIr, PrintsOnlyTheChosenPassesAtTheChosenMoment) {
  EXPECT_THAT(watch("print-ir", {{"idle", "drop-neg"}},
                    {{"print-ir.passes", "drop-neg"},
                     {"print-ir.before", "true"},
                     {"print-ir.after", "false"}}),
              ElementsAre(AllOf(StartsWith("# before drop-neg\n"), HasSubstr("neg("))));
}

TEST(PrintIr, LeavesOutLargeConstants) {
  EXPECT_THAT(watch("print-ir", {{"idle"}}, {{"print-ir.elements", "2"}}),
              ElementsAre(Not(HasSubstr("22"))));
}

TEST(PrintIr, AWholeDumpRunsAsAModel) {
  const auto dumps = watch("print-ir", {{"drop-neg"}}, {{"print-ir.elements", "-1"}});
  EXPECT_EQ(run_graph(dumps.at(0), {f32({3}, {1, 1, 1})}), Tensors{f32({3}, {12, 23, 34})});
}

TEST(PrintIr, MarksAPassThatFailed) {
  EXPECT_THAT(watch("print-ir", {{"broken"}}),
              ElementsAre(StartsWith("# after broken, which failed")));
}

TEST(PrintIr, WarnsOfAChosenPassThatNeverRan) {
  EXPECT_THAT(
      watch("print-ir", {{"idle"}}, {{"print-ir.passes", "idle, drop-meg"}}),
      ElementsAre(StartsWith("# after idle"), HasSubstr("'drop-meg', but no such pass ran")));
}

}  // namespace
}  // namespace graft::test
