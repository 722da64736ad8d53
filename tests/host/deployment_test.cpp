// What a process that runs a model on `cpu` loads and allocates.
#include <gmock/gmock.h>

#include <cstdlib>

#include "support/run.hpp"
#include "support/system.hpp"

namespace {
std::atomic<int> allocations = 0;
}  // namespace

// Sanitizers bring their own.
#ifndef GRAFT_SANITIZED
void* operator new(size_t size) {
  ++allocations;
  if (void* block = std::malloc(size + 1)) return block;
  throw std::bad_alloc();
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*size*/) noexcept { std::free(block); }
#endif

namespace graft::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

constexpr std::string_view kLayer =
    "graft 1\ninput %x: f32[64, 64]\n%p = matmul(%x, %x)\n%y = relu(%p)\noutput y = %y\n";

TEST(Deployment, AnArtifactRunsInAProcessThatNeverLoadsLlvmOrProtobuf) {
  const TemporaryFolder folder;
  const std::string artifact = folder / "m.graft";
  const CommandResult compiled =
      run_command({GRAFT_COMMAND, "compile", folder.write("m.txt", kLayer), "-o", artifact,
                   "--no-fallback", "--no-cache"},
                  {"LD_DEBUG=files"});
  ASSERT_EQ(compiled.status, 0);
  ASSERT_THAT(compiled.err, HasSubstr("cpu-codegen.so"));

  const CommandResult ran =
      run_command({GRAFT_COMMAND, "bench", artifact, "--runs", "1"}, {"LD_DEBUG=files"});
  EXPECT_EQ(ran.status, 0);
  EXPECT_THAT(ran.err, AllOf(HasSubstr("cpu-runtime.so"), Not(HasSubstr("cpu-codegen.so")),
                             Not(HasSubstr("onnx.so")), Not(HasSubstr("libLLVM")),
                             Not(HasSubstr("libprotobuf"))));
}

TEST(Deployment, AWarmRunAllocatesNothing) {
  const embed::Model model = compile_graph(kLayer, {.target = "cpu", .config = {{"threads", "2"}}});
  if (allocations == 0) GTEST_SKIP() << "allocations are not counted under a sanitizer";
  std::vector<float> x(64 * 64, 1);
  std::vector<float> y(x.size());
  const graft_tensor input = model.inputs()[0].view(x.data());
  const graft_tensor output = model.outputs()[0].view(y.data());
  model.run({&input, 1}, {&output, 1});
  const int before = allocations;
  model.run({&input, 1}, {&output, 1});
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(y.back(), 64);
}

TEST(Deployment, AStateGrowsItsCacheInPlaceAndAllocatesNothing) {
  constexpr int64_t kRows = 8;
  const embed::Model model = compile_graph(
      "graft 1\nsymbol n: 0..1000\ninput %past: f32[1, 1, n, 2]\ninput %row: f32[1, 1, 1, 2]\n"
      "input %start: i64[1]\n%present = \"graft.append_rows\"(%past, %row, %start) {length = [n]}\n"
      "output present = %present\n",
      {.target = "cpu"});
  embed::State state(model, std::array{graft_carry{.output = 0, .input = 0}});
  std::vector<float> cache(2 * kRows, -1);
  std::array<float, 2> row{};
  int64_t start = 0;
  const Dims dims{1, 1, kRows, 2};
  const std::array inputs{graft_tensor{}, model.inputs()[1].view(row.data()),
                          model.inputs()[2].view(&start)};
  const std::array outputs{graft_tensor{}};
  const embed::RunOptions options{.state = state.get()};
  EXPECT_THAT([&] { model.run(inputs, outputs, options); },
              ThrowsMessage<Error>(HasSubstr("not been written")));

  state.write(0, {cache.data(), GRAFT_MEMORY_HOST, 0, 4, GRAFT_F32, dims.data()});
  model.run(inputs, outputs, options);
  const int before = allocations;
  for (start = 1; start < kRows - 1; ++start) {
    row.fill(static_cast<float>(start));
    model.run(inputs, outputs, options);
  }
  EXPECT_EQ(allocations, before);
  state.read(0, cache.data());
  // A copy would have zeros in the last row.
  EXPECT_THAT(cache, testing::ElementsAre(0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, -1, -1));

  const embed::Model other = compile_graph(kLayer, {.target = "cpu"});
  EXPECT_THAT([&] { other.run(inputs, outputs, options); },
              ThrowsMessage<Error>(HasSubstr("another model's")));
}

}  // namespace
}  // namespace graft::test
