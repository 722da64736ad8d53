#include "support/samples.hpp"
#include "targets/op_suite/suite.hpp"

namespace graft::test::ops {
namespace {

std::string over(const char* kind, const Dims& axes) {
  return concat("kind = \"", kind, "\", axes = ", axes);
}

TEST_P(Op, ReduceWorksOnEveryNumberType) {
  for (const DType t : kNumbers) {
    const Tensor x = Tensor::of(t, {2, 3}, {1, 5, 3, 6, 2, 4});
    expect({"reduce", over("sum", {1}), {x}, {Tensor::of(t, {2, 1}, {9, 12})}});
    expect({"reduce", over("prod", {0}), {x}, {Tensor::of(t, {1, 3}, {6, 10, 12})}});
    expect({"reduce", over("min", {1}), {x}, {Tensor::of(t, {2, 1}, {1, 2})}});
    expect({"reduce", over("max", {0}), {x}, {Tensor::of(t, {1, 3}, {6, 5, 4})}});
    if (is_float(t))
      expect({"reduce", over("mean", {0, 1}), {x}, {Tensor::of(t, {1, 1}, {3.5})}, near(t)});
  }
  verify();
}

TEST_P(Op, ReduceTakesAnySetOfAxes) {
  const Tensor x = counting(f32, {2, 2, 2});
  expect({"reduce", over("sum", {0, 2}), {x}, {Tensor::of(f32, {1, 2, 1}, {14, 22})}});
  expect({"reduce", over("sum", {1}), {x}, {Tensor::of(f32, {2, 1, 2}, {4, 6, 12, 14})}});
  expect({"reduce", over("mean", {}), {x}, {x}});
  expect({"reduce", over("max", {}), {counting(f32, {})}, {counting(f32, {})}});
  expect({"reduce", over("sum", {0}), {counting(f32, {1001})}, {vec(f32, {501501})}});
  verify();
}

TEST_P(Op, AnEmptyReductionGivesTheIdentity) {
  for (const DType t : kNumbers) {
    const Tensors x = {counting(t, {0})};
    expect({"reduce", over("sum", {0}), x, {vec(t, {0})}});
    expect({"reduce", over("prod", {0}), x, {vec(t, {1})}});
    expect({"reduce", over("min", {0}), x, {is_float(t) ? vec(t, {kInf}) : ints(t, {highest(t)})}});
    expect({"reduce", over("max", {0}), x, {is_float(t) ? vec(t, {-kInf}) : ints(t, {lowest(t)})}});
    if (is_float(t)) expect({"reduce", over("mean", {0}), x, {vec(t, {kNan})}});
  }
  expect({"reduce", over("sum", {1}), {counting(f32, {0, 3})}, {counting(f32, {0, 1})}});
  verify();
}

TEST_P(Op, ReduceFindsANanWhereverItStands) {
  constexpr int64_t kLength = 37;
  Tensor diagonal = counting(f32, {kLength, kLength});
  for (int64_t i = 0; i < kLength; ++i) diagonal.set((i * kLength) + i, kNan);
  const std::vector<double> all_nan(kLength, kNan);
  for (const char* kind : {"sum", "min", "max", "mean"}) {
    expect({"reduce", over(kind, {0}), {diagonal}, {Tensor::of(f32, {1, kLength}, all_nan)}});
    expect({"reduce", over(kind, {1}), {diagonal}, {Tensor::of(f32, {kLength, 1}, all_nan)}});
  }
  expect({"reduce", over("max", {0}), {vec(f32, {-kInf, -kInf})}, {vec(f32, {-kInf})}});
  expect(
      {"reduce", over("max", {0}), {vec(f32, std::vector<double>(kLength, -3))}, {vec(f32, {-3})}});
  verify();
}

TEST_P(Op, SumsWrapForIntegersAndAreWiderForHalves) {
  expect({"reduce", over("sum", {0}), {vec(i8, {100, 100})}, {vec(i8, {-56})}});
  expect({"reduce", over("sum", {0}), {ints(i64, {INT64_MAX, 2})}, {ints(i64, {INT64_MIN + 1})}});
  expect({"reduce", over("prod", {0}), {vec(u8, {16, 17})}, {vec(u8, {16})}});
  const std::vector<double> ones(4096, 1);
  for (const DType t : {f16, bf16}) {
    expect({"reduce", over("sum", {0}), {vec(t, ones)}, {vec(t, {4096})}});
    expect({"matmul",
            "",
            {Tensor::of(t, {1, 4096}, ones), Tensor::of(t, {4096, 1}, ones)},
            {Tensor::of(t, {1, 1}, {4096})}});
  }
  expect({"reduce", over("mean", {0}), {vec(f16, {60000, 60000})}, {vec(f16, {60000})}});
  expect({"scan",
          "kind = \"sum\", axis = 0",
          {vec(f16, {2048, 1, 1})},
          {vec(f16, {2048, 2048, 2050})}});
  verify();
}

TEST_P(Op, ScanIncludesEachElement) {
  for (const DType t : kNumbers) {
    const Tensor x = counting(t, {2, 3});
    expect({"scan", "kind = \"sum\", axis = 1", {x}, {Tensor::of(t, {2, 3}, {1, 3, 6, 4, 9, 15})}});
    expect(
        {"scan", "kind = \"prod\", axis = 0", {x}, {Tensor::of(t, {2, 3}, {1, 2, 3, 4, 10, 18})}});
  }
  expect({"scan",
          "kind = \"sum\", axis = 0",
          {vec(f32, {1, kInf, -kInf, 1})},
          {vec(f32, {1, kInf, kNan, kNan})}});
  expect({"scan", "kind = \"sum\", axis = 0", {counting(f32, {0, 2})}, {counting(f32, {0, 2})}});
  verify();
}

TEST_P(Op, TopKSortsAndGivesTiesToTheLowerIndex) {
  for (const DType t : kNumbers) {
    const Tensor x = vec(t, {3, 9, 1, 9, 3, 1});
    expect({"top_k", "axis = 0, k = 3", {x}, {vec(t, {9, 9, 3}), vec(i64, {1, 3, 0})}});
    expect(
        {"top_k", "axis = 0, k = 3, largest = 0", {x}, {vec(t, {1, 1, 3}), vec(i64, {2, 5, 0})}});
  }
  expect({"top_k",
          "axis = 0, k = 1",
          {Tensor::of(f32, {2, 3}, {1, 7, 4, 5, 2, 4})},
          {Tensor::of(f32, {1, 3}, {5, 7, 4}), Tensor::of(i64, {1, 3}, {1, 0, 0})}});
  expect({"top_k", "axis = 0, k = 2", {vec(f32, {-0.0, 0})}, {vec(f32, {0, 0}), vec(i64, {0, 1})}});
  expect({"top_k", "axis = 0, k = 1", {ints(u64, {1, -2, -1})}, {ints(u64, {-1}), vec(i64, {2})}});
  expect({"top_k",
          "axis = 0, k = 2",
          {vec(i8, {-128, -128})},
          {vec(i8, {-128, -128}), vec(i64, {0, 1})}});
  expect(
      {"top_k", "axis = 0, k = 0", {counting(f32, {3})}, {counting(f32, {0}), counting(i64, {0})}});
  verify();
}

TEST_P(Op, TopKRanksNanAboveAll) {
  for (const DType t : kFloats) {
    const Tensor x = vec(t, {kInf, kNan, -kInf, -kNan, 1});
    expect({"top_k",
            "axis = 0, k = 5",
            {x},
            {vec(t, {kNan, kNan, kInf, 1, -kInf}), vec(i64, {1, 3, 0, 4, 2})}});
    expect({"top_k",
            "axis = 0, k = 4, largest = 0",
            {x},
            {vec(t, {-kInf, 1, kInf, kNan}), vec(i64, {2, 4, 0, 1})}});
  }
  verify();
}

TEST_P(Op, MatmulAddsItsBiasToEachRow) {
  for (const DType t : {f16, bf16, f32, f64, i32, i64, u32, u64}) {
    expect({"matmul",
            "",
            {counting(t, {2, 3}), counting(t, {3, 2}), vec(t, {100, 0})},
            {Tensor::of(t, {2, 2}, {122, 28, 149, 64})}});
  }
  verify();
}

TEST_P(Op, MatmulBroadcastsLeadingAxes) {
  expect({"matmul",
          "",
          {counting(f32, {2, 1, 1, 2}), counting(f32, {3, 2, 1})},
          {Tensor::of(f32, {2, 3, 1, 1}, {5, 11, 17, 11, 25, 39})}});
  expect({"matmul",
          "",
          {counting(f32, {1, 2}), counting(f32, {2, 2, 1})},
          {Tensor::of(f32, {2, 1, 1}, {5, 11})}});
  verify();
}

TEST_P(Op, MatmulKeepsItsEdgeRules) {
  expect(
      {"matmul", "", {counting(f32, {2, 0}), counting(f32, {0, 2})}, {Tensor::zeros(f32, {2, 2})}});
  expect({"matmul",
          "",
          {counting(f32, {1, 0}), counting(f32, {0, 2}), vec(f32, {3, 4})},
          {Tensor::of(f32, {1, 2}, {3, 4})}});
  expect({"matmul", "", {counting(f32, {0, 2}), counting(f32, {2, 3})}, {counting(f32, {0, 3})}});
  expect({"matmul",
          "",
          {Tensor::of(f32, {2, 2}, {kInf, 1, 2, 1}), Tensor::of(f32, {2, 2}, {0, 1, 1, 1})},
          {Tensor::of(f32, {2, 2}, {kNan, kInf, 1, 3})}});
  expect({"matmul",
          "",
          {Tensor::of(i32, {1, 2}, {65536, -3}), Tensor::of(i32, {2, 1}, {65537, 5})},
          {Tensor::of(i32, {1, 1}, {65521})}});
  expect({"matmul",
          "",
          {Tensor::of_integers(i64, {1, 1}, {INT64_MAX}), Tensor::of(i64, {1, 1}, {-1})},
          {Tensor::of_integers(i64, {1, 1}, {-INT64_MAX})}});
  verify();
}

TEST_P(Op, MatmulHoldsAcrossTileBoundaries) {
  Random random(1);
  for (const auto& [rows, depth, columns] :
       {std::array<int64_t, 3>{1, 70, 131}, {13, 33, 17}, {67, 5, 1}, {25, 300, 70}}) {
    const Tensor a = random.tensor(f32, {rows, depth});
    const Tensor b = random.tensor(f32, {depth, columns});
    std::vector<double> product(rows * columns);
    for (int64_t i = 0; i < rows * columns; ++i) {
      for (int64_t k = 0; k < depth; ++k)
        product[i] += a.at((i / columns * depth) + k) * b.at((k * columns) + (i % columns));
    }
    expect({"matmul", "", {a, b}, {Tensor::of(f32, {rows, columns}, product)}, {.of_scale = 1e-5}});
  }
  verify();
}

}  // namespace
}  // namespace graft::test::ops
