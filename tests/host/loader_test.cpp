#include "graft/pass.h"
#include "host/fixture.hpp"

namespace graft::test {
namespace {

using Loader = HostTest;

Lines statuses(const embed::Session& session) {
  return rows(session.plugins_json(), "", {"name", "status"});
}

TEST_F(Loader, ListsAPluginWithoutRunningItsCode) {
  drop_in(fault("aborts_on_load"));
  EXPECT_THAT(statuses(session), Contains("broken ok"));
  EXPECT_THAT(rows(session.plugin_json("broken"), "", {"version", "abi", "op_set"}),
              ElementsAre("0 [1,1] 1"));
}

TEST_F(Loader, LoadsALibraryOnlyWhenItIsNeeded) {
  drop_in(fault("aborts_on_load"));
  embed::PassContext context(session);
  const embed::Scope scope(context.disable_pass("broken"));
  expect_negation();
}

TEST_F(Loader, ExplainsEachRejectedFileAndGoesOn) {
  for (const char* name : {"wrong_abi", "no_manifest", "no_entry"}) drop_in(fault(name));
  folder.write("plugins/text.so", "no library");
  folder.write("plugins/cut.so", read_file(fault("cyclic")).substr(0, 2000));
  folder.write("plugins/notes.txt", "is not looked at");
  EXPECT_THAT(
      statuses(session),
      ElementsAre("reference ok", "reference ok",
                  "cut rejected: the library is cut short or damaged",
                  "no_entry rejected: the library does not export the symbol graft_plugin_entry",
                  HasSubstr("no_manifest rejected: the library has no manifest"),
                  "text rejected: it is not a shared library",
                  HasSubstr("it needs ABI version 7 to 9, and this Graft has 1")));
  expect_negation();
  EXPECT_EQ(warnings.size(), 5);
  EXPECT_THAT(reported("errors", {"source"}), Contains((folder / "plugins/text.so").string()));
}

TEST_F(Loader, SkipsAPluginThatLacksASymbolAndNamesTheSymbol) {
  drop_in(fault("missing_symbol"));
  expect_negation();
  EXPECT_THAT(warnings, ElementsAre(AllOf(HasSubstr("'broken'"),
                                          HasSubstr("undefined symbol: vendor_function"),
                                          Not(HasSubstr("boost")))));
}

TEST_F(Loader, FailsOnABadPluginThatIsNamedExplicitly) {
  const std::map<fs::path, std::string> causes{
      {fault("wrong_abi"), "ABI version 7 to 9"},
      {fault("no_entry"), "graft_plugin_entry"},
      {fault("missing_symbol"), "vendor_function"},
      {fault("no_table"), "no table for it under graft.pass/1"},
      {folder / "absent.so", "No such file"},
      {folder.write("a.so", "text"), "not a shared library"}};
  for (const auto& cause : causes) {
    EXPECT_THAT(failure_of([&] { session.add_plugin(cause.first.string()); }),
                AllOf(HasSubstr(cause.first.string()), HasSubstr(cause.second)));
  }
  EXPECT_EQ(statuses(session).size(), 2);
}

TEST_F(Loader, SurvivesDamageToAnyByteOfTheHeaders) {
  const std::string library = read_file(fault("no_table"));
  constexpr size_t kHeaderSize = 64;
  constexpr size_t kTailSize = 512;  // The last section headers, that of their names among them.
  for (size_t i = 0; i < kHeaderSize + kTailSize; ++i) {
    std::string damaged = library;
    damaged[i < kHeaderSize ? i : library.size() - 1 - (i - kHeaderSize)] ^= '\xff';
    folder.write(concat("plugins/", i, ".so"), damaged);
  }
  session.add_plugin_dir((folder / "plugins").string());
  const Lines found = statuses(session);
  EXPECT_EQ(found.size(), 2 + kHeaderSize + kTailSize);
  EXPECT_THAT(found, Contains(HasSubstr("another processor architecture")));
}

TEST_F(Loader, TakesTheFirstOfANameInTheOrderOfTheSearch) {
  Lines paths;
  for (const char* place : {"named", "folder", "variable", "data/graft/plugins"})
    paths.push_back(
        folder.write(concat(place, "/r.so"), read_file(BUNDLED_PLUGINS "/reference.so")));
  const Variable path("GRAFT_PLUGIN_PATH", ":" + (folder / "variable").string());
  const Variable data("XDG_DATA_HOME", folder / "data");
  embed::Session searching;
  searching.add_plugin_dir((folder / "folder").string());
  searching.add_plugin(paths[0]);

  const std::string shadowed = " shadowed by " + paths[0];
  EXPECT_THAT(rows(searching.plugin_json("reference"), "", {"path", "status"}),
              ElementsAre(paths[0] + " ok", paths[1] + shadowed, paths[2] + shadowed,
                          paths[3] + shadowed, HasSubstr("graft/plugins/reference.so" + shadowed)));
}

TEST_F(Loader, NeverSearchesTheWorkingFolder) {
  folder.write("cyclic.so", read_file(fault("cyclic")));
  const Variable path("GRAFT_PLUGIN_PATH", "::");
  const fs::path before = fs::current_path();
  fs::current_path(folder.path());
  EXPECT_THAT(statuses(embed::Session(GRAFT_SEARCH_ENVIRONMENT)), IsEmpty());
  fs::current_path(before);
}

TEST_F(Loader, RefusesAManifestWithTheCause) {
  const auto entry = [](graft_str, graft_str) -> const void* { return nullptr; };
  for (
      const auto& test : std::map<std::string, std::string>{
          {"{", "not valid JSON"},
          {R"({"provides": [{"kind": "pass"}]})", "the field 'name' is missing"},
          {R"({"name": "a,b"})", "no valid name"},
          {R"({"name": "p"})", "it provides nothing"},
          {R"({"name": "p", "op_set": 2})", "revision 2 of the op set"},
          {R"({"name": "p", "abi": 1})", "'abi' must be a list"},
          {R"({"name": "p", "provides": [{"kind": "pass", "phase": "optimise"}]})",
           "did you mean 'optimize'"},
          {R"({"name": "p", "provides": [{"kind": "pass", "level": 4}]})", "from 0 to 3"},
          {R"({"name": "p", "provides": [{"kind": "pass"}, {"kind": "pass"}]})", "'p' twice"},
          {R"({"name": "p", "config": [{"key": "k", "type": "int", "default": "x"}]})",
           "takes an integer"},
          {R"({"name": "p", "provides": [{"kind": "new"}], "config": [{"key": "threads", "type": "bool"}]})",
           "as bool, and the host as int"}}) {
    EXPECT_THAT(failure_of([&] { session.register_plugin(test.first, entry); }),
                HasSubstr(test.second));
  }
}

TEST_F(Loader, ReadsATableOnlyAsFarAsItsSize) {
  static graft_instrument table{.size = offsetof(graft_instrument, exit),
                                .enter = [](void*, const graft_call*, void**) -> graft_code {
                                  return trace.emplace_back("enter"), GRAFT_OK;
                                },
                                .exit = [](void*, const graft_call*) -> graft_code {
                                  return trace.emplace_back("exit"), GRAFT_OK;
                                }};
  const auto entry = [](graft_str, graft_str) -> const void* { return &table; };
  session.register_plugin(R"({"name": "old", "provides": [{"kind": "instrument"}]})", entry);
  embed::PassContext context(session);
  context.add_instrument("old").push();
  context.pop();
  EXPECT_THAT(trace, ElementsAre("enter"));

  table.size = offsetof(graft_pass, run);
  EXPECT_THAT(failure_of([&] {
                session.register_plugin(R"({"name": "p", "provides": [{"kind": "pass"}]})", entry);
              }),
              HasSubstr("lacks a function"));
}

TEST_F(Loader, RunsAPassInPlainCThatWasBuiltOutsideTheTree) {
  const std::string library = folder / "mine.so";
  const CommandResult built =
      run_command({C_COMPILER, "-shared", "-fPIC", "-std=c99", "-Wall", "-Wextra", "-Werror",
                   concat("-I", SDK, "/include"),
                   concat(SDK, "/examples/c-pass/drop_repeated_relu.c"), "-o", library});
  ASSERT_EQ(built.status, 0) << built.err;
  session.add_plugin_dir(folder.path().string());
  EXPECT_THAT(statuses(session), Contains("drop-repeated-relu ok"));

  const embed::Model model = compile(
      "graft 1\ninput %x: f32[2]\n%a = relu(%x)\n%b = relu(%a)\n%c = relu(%b)\noutput y = %c\n");
  EXPECT_THAT(reported("partitions", {"ops"}), ElementsAre(R"({"relu":1})"));
  EXPECT_THAT(run_model(model, {f32({2}, {1, -2})}), ElementsAre(f32({2}, {1, 0})));
}

using Targets = HostTest;

TEST_F(Targets, RunOnReferenceAndSaySoWhenTheCpuFilesAreMissing) {
  session.add_plugin_dir(BUNDLED_PLUGINS "/../targets");
  EXPECT_THAT(rows(session.targets_json(), "", {"name", "status"}),
              Contains("cpu lacks the codegen 'cpu'"));
  expect_negation({{"target", "cpu"}});
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("the codegen 'cpu' is not installed"),
                                    HasSubstr("falling back to the slow 'reference' backend")));
  EXPECT_THAT(failure_of([&] { compile(kNegation, {{"target", "cpu"}, {"fallback", "false"}}); }),
              AllOf(HasSubstr("unsupported: "), HasSubstr("fallback is off")));
}

TEST_F(Targets, ReferenceByItselfIsNoFallback) {
  expect_negation({{"fallback", "false"}});
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Targets, BringSettingsThatTheContextOverridesAndOptInToPasses) {
  script(R"({"kind": "pass", "name": "a"}, {"kind": "pass", "name": "z", "opt_in": true})");
  folder.write("board.target.json", R"({"version": 1, "name": "board", "backends": ["reference"],
      "pipeline": ["z"], "arch": {"cpu": "small", "triple": "some"}, "config": {"threads": 3}})");
  session.add_plugin_dir(folder.path().string());
  in_pass = [](std::string_view, Graph&, const Context& context) {
    trace.back() += concat(' ', context.get_string("arch.triple"), ' ',
                           context.get_string("arch.cpu"), ' ', context.get_int("threads"));
  };
  compile(kNegation, {{"target", "board"}, {"arch.cpu", "big"}});
  EXPECT_THAT(trace, ElementsAre("z some big 3", "a some big 3"));
}

TEST_F(Targets, AreRefusedWithTheCause) {
  folder.write("a.target.json", R"({"version": 2, "name": "a"})");
  folder.write("b.target.json", R"({"version": 1, "name": "b", "backend": ["reference"]})");
  folder.write("c.target.json", R"({"version": 1, "name": "c", "backends": ["reference"],
                                    "config": {"threads": "n/a"}})");
  session.add_plugin_dir(folder.path().string());
  EXPECT_THAT(rows(session.targets_json(), "", {"name", "status"}),
              ElementsAre("c rejected: the config key 'threads' takes an integer, not 'n/a'"));
  EXPECT_THAT(failure_of([&] { compile(kNegation, {{"target", "refrence"}}); }),
              AllOf(HasSubstr("invalid_usage: "), HasSubstr("did you mean 'reference'?"),
                    HasSubstr("format has version 2"), HasSubstr("did you mean 'backends'?")));
}

}  // namespace
}  // namespace graft::test
