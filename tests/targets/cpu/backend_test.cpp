// The cpu backend as a whole: processors, artifacts and threads.
#include <gmock/gmock.h>

#include <thread>

#include "support/compare.hpp"
#include "support/system.hpp"
#include "targets/graphs.hpp"

namespace graft::test {
namespace {

using testing::HasSubstr;

// Large enough for several tasks in each kernel.
const std::string& network() {
  static const std::string kText = with_weights(R"(
input %x: f32[1, 16, 24, 24]
weights %a: 32 16 3 3
weights %b: 32 1 3 3
weights %c: 16 32 1 1
%p = conv(%x, %a) {pads_before = [1, 1], pads_after = [1, 1]}
%q = conv(%p, %b) {groups = 32, pads_before = [1, 1], pads_after = [1, 1]}
%r = silu(%q)
%s = conv(%r, %c)
%y = add(%s, %x)
output y = %y)");
  return kText;
}

Settings with_config(const std::string& key, const std::string& value) {
  Settings settings = on_cpu(0);
  settings.config[key] = value;
  return settings;
}

TEST(CpuBackend, ConcurrentRunsOfOneModelKeepTheirOwnResults) {
  const embed::Model model = compile_graph(network(), on_cpu(0, 3));
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (uint64_t seed = 0; seed < 4; ++seed) {
    const Tensors inputs = random_inputs(model, seed);
    callers.emplace_back([&model, inputs, expected = run_graph(network(), inputs)] {
      for (int run = 0; run < 20; ++run) ASSERT_TRUE(is_close(run_model(model, inputs), expected));
    });
  }
}

TEST(CpuBackend, ModelsThatAreLoadedInTurnRunTheirOwnCode) {
  for (const auto& [op, expected] : {std::pair{"neg", -4.0}, {"sqrt", 2.0}, {"abs", 4.0}}) {
    const std::string graph =
        concat("graft 1\ninput %x: f32[1]\n%y = ", op, "(%x)\noutput y = %y\n");
    EXPECT_EQ(run_graph(graph, {f32({1}, {4})}, on_cpu(0))[0], f32({1}, {expected}));
  }
}

TEST(CpuBackend, CompilesTheSameBytesEachTime) {
  const TemporaryFolder folder;
  for (const char* name : {"first", "second"})
    compile_graph(network(), on_cpu(0, 2)).save((folder / name).string());
  EXPECT_TRUE(read_file(folder / "first") == read_file(folder / "second"));
}

TEST(CpuBackend, RefusesAnUnknownProcessorOrTriple) {
  EXPECT_THAT(
      error_of([] { compile_graph(network(), with_config("arch.cpu", "pentium-9")); }).what(),
      HasSubstr("processor 'pentium-9'"));
  EXPECT_THAT(error_of([] {
                compile_graph(network(), with_config("arch.triple", "riscv64-linux-gnu"));
              }).what(),
              HasSubstr("not for 'riscv64-linux-gnu'"));
}

#ifdef __x86_64__
TEST(CpuBackend, BaselineProcessorGivesTheSameAnswer) {
  const embed::Model model = compile_graph(network(), with_config("arch.cpu", "x86-64"));
  const Tensors inputs = random_inputs(model);
  EXPECT_TRUE(is_close(run_model(model, inputs), run_graph(network(), inputs)));
}

TEST(CpuBackend, CodeForAnotherArchitectureIsCompiledButNotRun) {
  const embed::Model model =
      compile_graph(network(), with_config("arch.triple", "aarch64-linux-gnu"));
  const Error error = error_of([&] { run_model(model, random_inputs(model)); });
  EXPECT_EQ(error.code(), GRAFT_UNSUPPORTED);
  EXPECT_THAT(error.what(), HasSubstr("compiled for aarch64"));
}
#endif

}  // namespace
}  // namespace graft::test
