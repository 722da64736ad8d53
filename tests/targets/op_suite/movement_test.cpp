#include "targets/op_suite/suite.hpp"

namespace graft::test::ops {
namespace {

TEST_P(Op, MovementTakesEveryType) {
  for (const auto& [t, name] : kDTypeNames) {
    const Tensor x = Tensor::of(t, {2, 3}, {0, 1, 2, 3, 0, 5});
    expect({"reshape", "shape = [3, 1, 2]", {x}, {Tensor::of(t, {3, 1, 2}, {0, 1, 2, 3, 0, 5})}});
    expect({"transpose", "perm = [1, 0]", {x}, {Tensor::of(t, {3, 2}, {0, 3, 1, 0, 2, 5})}});
    expect(
        {"broadcast", "shape = [2, 2]", {vec(t, {0, 4})}, {Tensor::of(t, {2, 2}, {0, 4, 0, 4})}});
    expect({"slice", "starts = [1, 1], shape = [1, 2]", {x}, {Tensor::of(t, {1, 2}, {0, 5})}});
    expect({"pad",
            "before = [1], after = [2]",
            {vec(t, {0}), Tensor::of(t, {}, {7})},
            {vec(t, {7, 0, 7, 7})}});
    expect({"concat", "axis = 0", {vec(t, {0, 1}), vec(t, {2})}, {vec(t, {0, 1, 2})}});
    expect({"gather", "axis = 1", {x, vec(i64, {2, 0})}, {Tensor::of(t, {2, 2}, {2, 0, 5, 3})}});
    expect({"scatter",
            "",
            {vec(t, {0, 0, 3}), vec(i64, {1, 2}), vec(t, {9, 0})},
            {vec(t, {0, 9, 0})}});
  }
  verify();
}

TEST_P(Op, TransposeTakesAxisIFromPermI) {
  expect({"transpose",
          "perm = [2, 0, 1]",
          {counting(f32, {2, 3, 2})},
          {Tensor::of(f32, {2, 2, 3}, {1, 3, 5, 7, 9, 11, 2, 4, 6, 8, 10, 12})}});
  Tensor turned = Tensor::zeros(f32, {35, 19});
  for (int64_t i = 0; i < turned.size(); ++i) {
    const int64_t source = (i % 19 * 35) + (i / 19);
    turned.set(i, static_cast<double>(source + 1));
  }
  expect({"transpose", "perm = [1, 0]", {counting(f32, {19, 35})}, {turned}});
  verify();
}

TEST_P(Op, BroadcastAlignsAtTheLastAxis) {
  expect({"broadcast",
          "shape = [2, 2, 3]",
          {counting(f32, {2, 1})},
          {Tensor::of(f32, {2, 2, 3}, {1, 1, 1, 2, 2, 2, 1, 1, 1, 2, 2, 2})}});
  verify();
}

TEST_P(Op, SliceStepsEitherWay) {
  const Tensor x = counting(f32, {3, 4});
  expect({"slice",
          "starts = [0, 3], shape = [2, 2], steps = [2, -2]",
          {x},
          {Tensor::of(f32, {2, 2}, {4, 2, 12, 10})}});
  expect({"slice",
          "starts = [2, 1], shape = [3, 1], steps = [-1, 1000000000000]",
          {x},
          {Tensor::of(f32, {3, 1}, {10, 6, 2})}});
  verify();
}

TEST_P(Op, PadAndConcatWorkAlongInnerAxes) {
  expect({"pad",
          "before = [1, 0], after = [0, 1]",
          {counting(f32, {2, 2}), Tensor::of(f32, {}, {-kInf})},
          {Tensor::of(f32, {3, 3}, {-kInf, -kInf, -kInf, 1, 2, -kInf, 3, 4, -kInf})}});
  expect({"concat",
          "axis = 1",
          {counting(f32, {2, 1}), counting(f32, {2, 0}), counting(f32, {2, 2})},
          {Tensor::of(f32, {2, 3}, {1, 1, 2, 2, 3, 4})}});
  expect({"concat", "axis = 0", {counting(f32, {3})}, {counting(f32, {3})}});
  verify();
}

TEST_P(Op, MovementTakesEmptyAndRank0Tensors) {
  const Tensor one = counting(f32, {});
  const Tensor none = counting(f32, {0, 2});
  const Tensor no_indices = counting(i64, {0});
  expect({"reshape", "shape = []", {counting(f32, {1, 1})}, {one}});
  expect({"transpose", "perm = []", {one}, {one}});
  expect({"slice", "starts = [], shape = []", {one}, {one}});
  expect({"pad", "before = [], after = []", {one, Tensor::of(f32, {}, {5})}, {one}});
  expect({"broadcast", "shape = [3]", {one}, {vec(f32, {1, 1, 1})}});
  expect({"broadcast", "shape = [0, 2]", {one}, {none}});
  expect({"reshape", "shape = [5, 0]", {none}, {counting(f32, {5, 0})}});
  expect({"transpose", "perm = [1, 0]", {none}, {counting(f32, {2, 0})}});
  expect({"slice", "starts = [0, 0], shape = [0, 2]", {counting(f32, {3, 2})}, {none}});
  expect(
      {"pad", "before = [1, 0], after = [0, 0]", {none, one}, {Tensor::of(f32, {1, 2}, {1, 1})}});
  expect({"gather", "", {counting(f32, {3, 2}), no_indices}, {none}});
  expect({"scatter", "", {counting(f32, {3, 2}), no_indices, none}, {counting(f32, {3, 2})}});
  expect({"iota", "shape = [0]", {}, {no_indices}});
  verify();
}

TEST_P(Op, IotaCountsFromZero) {
  expect({"iota", "shape = [11]", {}, {vec(i64, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10})}});
  verify();
}

TEST_P(Op, NegativeIndicesCountFromTheEnd) {
  for (const DType t : {i32, i64}) {
    expect_elementwise(
        {"wrap_index", "extent = [3]", {vec(t, {0, 2, -1, -3})}, {vec(i64, {0, 2, 2, 0})}});
    expect({"gather", "", {counting(f32, {3, 2}), Tensor::of(t, {}, {-1})}, {vec(f32, {5, 6})}});
    expect({"gather",
            "axis = 1",
            {counting(f32, {2, 3, 1}), Tensor::of(t, {2, 2}, {-3, 2, 1, 1})},
            {Tensor::of(f32, {2, 2, 2, 1}, {1, 3, 2, 2, 4, 6, 5, 5})}});
    expect(
        {"scatter", "", {counting(f32, {3}), vec(t, {-3}), vec(f32, {9})}, {vec(f32, {9, 2, 3})}});
  }
  verify();
}

TEST_P(Op, ScatterCombinesRepeatedRowsInOrder) {
  const auto by = [](const char* combine) { return concat("combine = \"", combine, "\""); };
  for (const DType t : {f32, f16, i32, u8}) {
    const Tensors operands = {counting(t, {3, 2}), vec(i64, {2, 0, 2}),
                              Tensor::of(t, {3, 2}, {7, 1, 3, 0, 2, 4})};
    expect({"scatter", by("replace"), operands, {Tensor::of(t, {3, 2}, {3, 0, 3, 4, 2, 4})}});
    expect({"scatter", by("add"), operands, {Tensor::of(t, {3, 2}, {4, 2, 3, 4, 14, 11})}});
    expect({"scatter", by("mul"), operands, {Tensor::of(t, {3, 2}, {3, 0, 3, 4, 70, 24})}});
    expect({"scatter", by("min"), operands, {Tensor::of(t, {3, 2}, {1, 0, 3, 4, 2, 1})}});
    expect({"scatter", by("max"), operands, {Tensor::of(t, {3, 2}, {3, 2, 3, 4, 7, 6})}});
  }
  expect({"scatter",
          by("max"),
          {vec(f32, {kNan, 1}), vec(i64, {0, 1}), vec(f32, {1, kNan})},
          {vec(f32, {kNan, kNan})}});
  verify();
}

TEST_P(Op, AnIndexOutOfRangeFailsTheRun) {
  const Tensor x = counting(f32, {3});
  const Tensor y = counting(f32, {2});
  // The last one would be 1 if it were cut to 32 bits.
  for (const Tensor& indices : {ints(i32, {0, 3}), ints(i32, {-4, 0}), ints(i64, {0, INT64_MIN}),
                                ints(i64, {0x1'0000'0001, 0})}) {
    expect_bad_index({"wrap_index", "extent = [3]", {indices}, {counting(i64, {2})}});
    expect_bad_index({"gather", "", {x, indices}, {y}});
    expect_bad_index({"scatter", "", {x, indices, y}, {x}});
  }
  expect_bad_index({"gather", "", {counting(f32, {0}), ints(i64, {0, 0})}, {y}});
}

TEST_P(Op, AModelStillRunsAfterABadIndex) {
  const embed::Model model = compile_graph(R"(graft 1
    input %i: i64[1]
    const %table: f32[3] = [10, 20, 30]
    %y = gather(%table, %i)
    output y = %y)",
                                           GetParam().settings);
  EXPECT_EQ(error_of([&] { run_model(model, {vec(i64, {3})}); }).code(), GRAFT_INVALID_INPUT);
  EXPECT_EQ(run_model(model, {vec(i64, {2})}), Tensors{vec(f32, {30})});
}

}  // namespace
}  // namespace graft::test::ops
