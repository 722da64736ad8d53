// The parts of kernelgen that need no backend.
#include <gmock/gmock.h>

#include <random>

#include "kernelgen/ir/printer.hpp"
#include "kernelgen/ir/verifier.hpp"
#include "kernelgen/module.hpp"
#include "kernelgen/plan/candidates.hpp"
#include "kernelgen/plan/copies.hpp"
#include "kernelgen/plan/cost_model.hpp"
#include "kernelgen/program/arena.hpp"

namespace graft::kernelgen {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Dims offsets_of(const Tensor& tensor) {
  return all_offsets(tensor.walk(axis_range(0, tensor.rank())));
}

TEST(Tensor, ReshapeIsAViewOnlyWhereStridesCanExpressIt) {
  const Tensor image = Tensor::dense(0, DType::f32, {2, 6, 4, 5}, channels_last(4));
  EXPECT_EQ(offsets_of(image.reshaped({2, 3, 2, 1, 20}).value()), offsets_of(image));
  EXPECT_FALSE(image.reshaped({2, 120}));
  EXPECT_FALSE(image.sliced(3, 0, 4).reshaped({2, 6, 16}));
}

TEST(Arena, LiveRangesNeverOverlapAndFreedOnesAreUsedAgain) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same test each time.
  Arena arena;
  std::map<int64_t, int64_t> live;
  for (int step = 0; step < 2000; ++step) {
    if (live.size() == 8) {
      const auto [start, size] = *std::next(live.begin(), static_cast<int>(random() % 8));
      arena.release(start, size);
      live.erase(start);
    }
    const auto size = static_cast<int64_t>(1 + random() % 100);
    const int64_t start = arena.allocate(size);
    for (const auto& [other, other_size] : live)
      ASSERT_TRUE(start + size <= other || other + other_size <= start);
    ASSERT_LE(start + size, arena.bytes());
    live[start] = size;
  }
  EXPECT_LE(arena.bytes(), 2 * 8 * 100);
}

Plan chain_of_copies(int count) {
  Plan plan({}, false);
  Tensor from = plan.buffers.add_input(0, DType::f32, {256});
  for (int i = 0; i < count; ++i) {
    const Tensor to = plan.buffers.add_temporary(DType::f32, {256});
    add_copy(plan, from, to);
    from = to;
  }
  return plan;
}

TEST(Module, KeepsEqualKernelsOnceAndReusesDeadTemporaries) {
  const std::array plans{chain_of_copies(10), chain_of_copies(3)};
  const Module module(plans);
  EXPECT_EQ(module.kernels().size(), 1);
  EXPECT_EQ(module.programs()[0].launches().size(), 10);
  EXPECT_EQ(module.programs()[1].launches().size(), 3);
  EXPECT_EQ(module.programs()[0].arena_bytes(), 2 * 256 * 4);
}

TEST(Plan, PrintsALineForEachKernelWithoutWritingAny) {
  const std::string text = print_plan(chain_of_copies(3));
  EXPECT_EQ(std::ranges::count(text, '\n'), 3) << text;
  EXPECT_THAT(text, HasSubstr("copy"));
}

// for i in 0..4: m0[i] = m0[i] + 1
Kernel increment() {
  constexpr Type kFloat{DType::f32, 1};
  return {.body = {{.op = Op::constant, .number = 0},
                   {.op = Op::constant, .number = 4},
                   {.op = Op::loop, .operands = {0, 1, kNoRef}},
                   {.op = Op::load, .type = kFloat, .operands = {2, kNoRef, kNoRef}},
                   {.op = Op::constant, .type = kFloat, .number = 0x3f800000},
                   {.op = Op::add, .type = kFloat, .operands = {3, 4, kNoRef}},
                   {.op = Op::store, .type = kFloat, .operands = {2, 5, kNoRef}},
                   {.op = Op::end}},
          .memories = {{Memory::Kind::argument, 0}}};
}

TEST(LoopIr, Prints) {
  EXPECT_EQ(print_kernel(increment()), R"(  m0 = argument 0
  %0: i64 = constant 0
  %1: i64 = constant 4
  %2: i64 = loop %0 %1
    %3: f32 = load m0[%2]
    %4: f32 = constant 1
    %5: f32 = add %3 %4
    store m0[%2] = %5
  end
)");
}

TEST(Verifier, QuotesTheInstructionAtFault) {
  EXPECT_NO_THROW(verify(increment()));
  const std::vector<std::pair<std::string, void (*)(Kernel&)>> faults{
      {"add", [](Kernel& k) { k.body[4].type.lanes = 4; }},
      {"add", [](Kernel& k) { k.body[5].operands[1] = 6; }},
      {"load", [](Kernel& k) { k.body[3].memory = 1; }},
      {"neg", [](Kernel& k) { k.body.push_back({Op::neg, k.body[5].type, {5, kNoRef, kNoRef}}); }},
      {"size", [](Kernel& k) { k.body[1].op = Op::size; }},
      {"end", [](Kernel& k) { k.body.push_back({Op::end}); }},
      {"end", [](Kernel& k) { k.body.pop_back(); }}};
  for (const auto& [word, spoil] : faults) {
    Kernel kernel = increment();
    spoil(kernel);
    EXPECT_THAT([&] { verify(kernel); }, ThrowsMessage<Error>(HasSubstr(word)));
  }
}

TEST(CostModel, TilesFitTheRegistersAndTheProduct) {
  for (const Machine& machine : {Machine{16, 32}, Machine{32, 16}, Machine{64, 32}}) {
    for (const int64_t rows : {1, 7, 49, 1000}) {
      for (const int64_t columns : {1, 10, 24, 1000}) {
        const TileShape tile = choose_contraction(machine, {1, rows, columns, 256}).tile;
        const int64_t vectors = tile.vectors();
        EXPECT_LT(tile.rows * vectors + vectors, machine.vector_registers);
        EXPECT_LE(tile.rows, rows);
        EXPECT_LE(tile.columns, columns);
      }
    }
  }
}

const Machine kTwoWideCores{
    .vector_bytes = 64, .vector_registers = 32, .l2_bytes = 1 << 20, .threads = 2};

TEST(CostModel, LargeWeightsArePrefetchedOnlyIfSeveralTilesReadThem) {
  EXPECT_TRUE(choose_contraction(kTwoWideCores, {1, 128, 1000, 1280}).streams_weights);
  EXPECT_FALSE(choose_contraction(kTwoWideCores, {1, 1, 1000, 1280}).streams_weights);
}

TEST(CostModel, ThreadsSplitWinogradsFiltersOnlyIfTheWeightsFarOutweighThePatches) {
  const auto parts_for = [](int64_t side, int64_t channels) {
    const WinogradSize size{1, {side, 3, 1, 1}, {side, 3, 1, 1}, 1, channels, channels};
    const std::vector<WinogradPatch> patches = patches_for(size);
    const WinogradPatch patch = *std::ranges::find(patches, "4x4", &WinogradPatch::name);
    return choose_winograd(kTwoWideCores, size, patch, false)
        .value_or(WinogradKnobs{})
        .filter_parts;
  };
  EXPECT_EQ(parts_for(28, 128), 1);
  EXPECT_EQ(parts_for(14, 256), 2);
}

TEST(CostModel, TheAlgorithmFollowsWhatEachOneSaves) {
  const auto best_for = [](int64_t side, int64_t channels, int64_t dilation) {
    const Sizes dims = sizes_of(Dims{1, channels, side, side});
    const Dims both{dilation, dilation};
    return candidates(kTwoWideCores,
                      {dims, dims, {{3, 3}, {1, 1}, both, both, both}, 1, true, true})
        .front()
        .label();
  };
  EXPECT_THAT(best_for(56, 64, 1), testing::StartsWith("winograd"));
  EXPECT_THAT(best_for(7, 512, 1), testing::EndsWith("from-taps"));
  EXPECT_EQ(best_for(32, 256, 24), "regions");
}

}  // namespace
}  // namespace graft::kernelgen
