#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "host/fixture.hpp"

namespace graft::test {
namespace {

constexpr std::string_view kScaling =
    "graft 1\ninput %x: f32[2]\nconst %w: f32[2] = [2, 3]\n%y = mul(%x, %w)\noutput y = %y\noutput "
    "w = %w\n";

Lines files_in(const fs::path& folder) {
  Lines names;
  for (const fs::path& path : fs::directory_iterator(folder)) names.push_back(path.filename());
  return names;
}

class Artifact : public HostTest {
 protected:
  Artifact() { compile(kScaling).save(path); }

  std::string refusal_of(const std::string& content) {
    return failure_of([&] { session.load_memory(content); });
  }
  static void expect_scaling(const embed::Model& model) {
    EXPECT_THAT(run_model(model, {f32({2}, {1, 2})}),
                ElementsAre(f32({2}, {2, 6}), f32({2}, {2, 3})));
  }

  const std::string path = folder / "a model é.graft";
};

TEST_F(Artifact, RunsFromAFileOrFromMemoryThatIsGone) {
  expect_scaling(session.open(path).compile());
  const embed::Model model =
      session.load_memory(std::string_view(" " + read_file(path)).substr(1)).compile();
  expect_scaling(model);
  EXPECT_EQ(model.outputs()[1].name, "w");
}

TEST_F(Artifact, CanBeSavedOverTheFileThatItRunsFrom) {
  const std::string before = read_file(path);
  const embed::Model model = session.open(path).compile();
  model.save(path);
  expect_scaling(model);
  EXPECT_EQ(read_file(path), before);
}

TEST_F(Artifact, IsRefusedByNameWithAnyByteFlipped) {
  const std::string whole = read_file(path);
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string damaged = whole;
    damaged[i] ^= 1;
    ASSERT_THAT(refusal_of(damaged),
                testing::ContainsRegex("artifact (is damaged|is cut short|has format version)"))
        << i;
  }
}

TEST_F(Artifact, IsRefusedByNameWhenCutAnywhere) {
  const std::string whole = read_file(path);
  for (size_t size = 1; size < whole.size(); ++size)
    ASSERT_THAT(refusal_of(whole.substr(0, size)),
                HasSubstr("invalid_input: model: the artifact is cut short"))
        << size;
}

TEST_F(Artifact, IsRefusedByNameInANewerFormat) {
  std::string newer = read_file(path);
  newer[8] = 2;
  EXPECT_THAT(refusal_of(newer),
              HasSubstr("unsupported: model: the artifact has format version 2"));
}

TEST_F(Artifact, NamesTheRuntimeThatIsMissing) {
  const embed::Model model = embed::Session(0).open(path).compile();
  EXPECT_THAT(failure_of([&] { model.load(); }), HasSubstr("needs the runtime 'reference'"));
}

TEST_F(Artifact, RepeatsThatItFellBack) {
  compile(kScaling, {{"target", "cpu"}}).save(path);
  warnings.clear();
  session.open(path).compile();
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("falling back")));
  EXPECT_THAT(
      failure_of([&] { compile(session.open(path), {{"target", "cpu"}, {"fallback", "false"}}); }),
      AllOf(HasSubstr("unsupported: "), HasSubstr("fallback is off")));
}

TEST_F(Artifact, KeepsTheOldFileWhenWritingFails) {
  const embed::Model model = compile(kNegation);
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{100, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string failure = failure_of([&] { model.save(path); });
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);

  EXPECT_THAT(failure, HasSubstr("cannot write " + path));
  EXPECT_EQ(files_in(folder.path()).size(), 1);
  expect_scaling(session.open(path).compile());
}

TEST_F(Artifact, IsSavedThroughALink) {
  fs::create_symlink(path, folder / "link");
  compile(kNegation).save((folder / "link").string());
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(session.open(path).compile().outputs().size(), 1);
}

class Cache : public HostTest {
 protected:
  Cache() { session.add_plugin(TOY_IMPORTER); }

  bool hits(std::string_view content, Config config = {},
            const embed::CompileOptions& options = {}) {
    stages.clear();
    config.insert({"cache", "true"});
    model.emplace(compile(session.open(folder.write("model", content).string()), config, options));
    return std::ranges::count(stages, "the compiled model comes from the cache") > 0;
  }

  const Variable home{"XDG_CACHE_HOME", folder / "cache"};
  const fs::path entries = folder / "cache/graft";
  std::optional<embed::Model> model;
};

TEST_F(Cache, ServesTheSecondCompile) {
  EXPECT_FALSE(hits(kNegation));
  EXPECT_TRUE(hits(kNegation, {{"threads", "0"}}));
  EXPECT_THAT(run_model(*model, {f32({2}, {1, 2})}), ElementsAre(f32({2}, {-1, -2})));
}

TEST_F(Cache, TellsApartModelsSettingsShapesAndPlugins) {
  constexpr std::string_view kOpen = "toy\ninput x n\noutput y\n";
  const embed::CompileOptions two{.shapes = {{"x", {2}}}};
  EXPECT_FALSE(hits(kOpen, {}, two));
  EXPECT_FALSE(hits("toy\ninput x n\noutput z\n", {}, two));
  EXPECT_FALSE(hits(kOpen, {}, {.shapes = {{"x", {3}}}}));
  EXPECT_FALSE(hits(kOpen, {}, {.shapes = two.shapes, .outputs = {"y"}}));
  EXPECT_FALSE(hits(kOpen, {{"arch.cpu", "other"}}, two));
  embed::PassContext context(session);
  context.set_opt_level(1).push();
  EXPECT_FALSE(hits(kOpen, {}, two));
  context.pop();
  EXPECT_TRUE(hits(kOpen, {}, two));
  drop_in(fault("no_table"));
  context.set_opt_level(0).push();
  EXPECT_FALSE(hits(kOpen, {}, two));
  folder.write("plugins/no_table.so", read_file(fault("missing_symbol")));  // The same manifest.
  session.add_plugin_dir((folder / "plugins").string());
  EXPECT_FALSE(hits(kOpen, {}, two));
  EXPECT_TRUE(hits(kOpen, {}, two));
}

TEST_F(Cache, IsKeyedByTheValuesOfBoundInputsOnly) {
  const auto hits_with = [&](double x, const std::vector<double>& shape) {
    const Tensors given{f32({2}, {x, x}), Tensor::of(DType::i64, {2}, shape)};
    embed::CompileOptions options;
    for (const Tensor& tensor : given)
      options.examples.push_back(
          {"", embed::tensor_view(tensor.dtype, tensor.dims, tensor.bytes.data())});
    return hits("toy\ninput x 2\nreshape s 2\noutput y\n", {}, options);
  };
  EXPECT_FALSE(hits_with(1, {1, 2}));
  EXPECT_FALSE(hits_with(1, {2, 1}));
  EXPECT_TRUE(hits_with(5, {1, 2}));
  EXPECT_THAT(model->outputs()[0].dims, ElementsAre(1, 2));
}

TEST_F(Cache, IsKeyedByExternalData) {
  constexpr std::string_view kModel = "toy\ninput x 2\nadd w 0\noutput y\n";
  folder.write("w", "12345678");
  EXPECT_FALSE(hits(kModel));
  EXPECT_TRUE(hits(kModel));
  folder.write("w", "12345679");
  EXPECT_FALSE(hits(kModel));
}

TEST_F(Cache, IsBypassedByAReportAnInstrumentOrItsKey) {
  session.add_plugin(fault("failing").string());
  hits(kNegation);
  std::string text;
  EXPECT_FALSE(hits(kNegation, {}, {.report = &text}));
  EXPECT_FALSE(hits(kNegation, {{"cache", "false"}}));
  embed::PassContext context(session);
  const embed::Scope scope(context.add_instrument("failing"));
  EXPECT_FALSE(hits(kNegation));
}

TEST_F(Cache, HidesNoWarningAndKeepsNoFailure) {
  constexpr std::string_view kModel = "toy\ninput x 2\nwarn\noutput y\n";
  hits(kModel, {{"target", "cpu"}});
  const Lines first = std::exchange(warnings, {});
  EXPECT_TRUE(hits(kModel, {{"target", "cpu"}}));
  EXPECT_EQ(warnings, first);
  EXPECT_THAT(first, AllOf(Contains("toy: mind the gap"), Contains(HasSubstr("falling back"))));

  drop_in(fault("cyclic"));
  hits(kNegation);
  EXPECT_FALSE(hits(kNegation));
}

TEST_F(Cache, ReplacesDamagedEntries) {
  hits(kNegation);
  for (const std::string& name : files_in(entries)) {
    fs::resize_file(entries / name, 10);
    EXPECT_FALSE(hits(kNegation));
    EXPECT_TRUE(hits(kNegation));
  }
}

TEST_F(Cache, OnlyCostsTimeWhenItCannotBeWritten) {
  folder.write("cache", "a file where the folder should be");
  EXPECT_FALSE(hits(kNegation));
  EXPECT_THAT(stages,
              Contains(AllOf(HasSubstr("the cache is not used"), HasSubstr("cannot make"))));
}

TEST_F(Cache, StaysWithinItsLimitByDroppingTheLeastRecentlyUsed) {
  const auto hits_large = [&](char name) {
    for (const std::string& file : fs::exists(entries) ? files_in(entries) : Lines())
      fs::last_write_time(entries / file,
                          fs::last_write_time(entries / file) - std::chrono::hours(1));
    return hits(concat("toy\ninput x 2\noutput ", std::string(400'000, name), '\n'),
                {{"cache.limit_mb", "1"}});
  };
  for (const char name : {'a', 'b', 'a', 'c'}) hits_large(name);
  EXPECT_TRUE(hits_large('a'));
  EXPECT_TRUE(hits_large('c'));
  EXPECT_FALSE(hits_large('b'));
}

TEST_F(Cache, ServesConcurrentCompilesOfOneModel) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int round = 0; round < 10; ++round)
        expect_negation(
            {{"cache", "true"}, {"cache.from_memory", "true"}, {"error.limit", concat(round + 1)}});
    });
  }
  threads.clear();
  EXPECT_THAT(warnings, IsEmpty());
  EXPECT_EQ(files_in(entries).size(), 20);
}

}  // namespace
}  // namespace graft::test
