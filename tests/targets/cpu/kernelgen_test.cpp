// The parts of kernelgen that need no backend.
#include <gmock/gmock.h>

#include <random>

#include "kernelgen/program/arena.hpp"
#include "kernelgen/schedules/cost_model.hpp"
#include "kernelgen/schedules/map.hpp"

namespace graft::kernelgen {
namespace {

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

TEST(Program, KeepsEqualKernelsOnceAndReusesDeadTemporaries) {
  Program program({}, false);
  Tensor from = program.add_input(0, DType::f32, {256});
  for (int i = 0; i < 10; ++i) {
    const Tensor to = program.add_temporary(DType::f32, {256});
    emit_copy(program, from, to);
    from = to;
  }
  program.plan_memory();
  EXPECT_EQ(program.launches().size(), 10);
  EXPECT_EQ(program.kernels().size(), 1);
  EXPECT_EQ(program.arena_bytes(), 2 * 256 * 4);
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
  EXPECT_EQ(choose_winograd(kTwoWideCores, {1, 28, 28, 128, 128}).value().filter_parts, 1);
  EXPECT_EQ(choose_winograd(kTwoWideCores, {1, 14, 14, 256, 256}).value().filter_parts, 2);
}

}  // namespace
}  // namespace graft::kernelgen
