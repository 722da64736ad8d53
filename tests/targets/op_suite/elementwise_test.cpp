#include "targets/op_suite/suite.hpp"

namespace graft::test::ops {
namespace {

std::string to(DType dtype) { return concat("to = \"", dtype, "\""); }

TEST_P(Op, ArithmeticWorksOnEveryNumberType) {
  for (const DType t : kNumbers) {
    const Tensors operands = {vec(t, {6, 9, 2}), vec(t, {2, 1, 2})};
    expect_elementwise({"add", "", operands, {vec(t, {8, 10, 4})}});
    expect_elementwise({"sub", "", operands, {vec(t, {4, 8, 0})}});
    expect_elementwise({"mul", "", operands, {vec(t, {12, 9, 4})}});
    expect_elementwise({"div", "", operands, {vec(t, {3, 9, 1})}});
    expect_elementwise({"pow", "", operands, {vec(t, {36, 9, 4})}, near(t)});
    expect_elementwise({"rem", "", {vec(t, {7, 8}), vec(t, {4, 2})}, {vec(t, {3, 0})}});
  }
  verify();
}

TEST_P(Op, IntegersWrap) {
  for (const DType t : kIntegers) {
    const int64_t low = lowest(t);
    const int64_t high = highest(t);
    expect_elementwise({"add", "", {ints(t, {high}), ints(t, {1})}, {ints(t, {low})}});
    expect_elementwise({"sub", "", {ints(t, {low}), ints(t, {1})}, {ints(t, {high})}});
    expect_elementwise(
        {"mul", "", {ints(t, {high, high}), ints(t, {high, 2})}, {ints(t, {1, -2})}});
    expect_elementwise({"neg", "", {ints(t, {low, 5, -5})}, {ints(t, {low, -5, 5})}});
    expect_elementwise({"abs",
                        "",
                        {ints(t, {low, high, -5})},
                        {ints(t, {low, high, is_signed_integer(t) ? 5 : -5})}});
  }
  verify();
}

TEST_P(Op, IntegerDivisionTruncatesAndNeverTraps) {
  for (const DType t : kSigned) {
    const Tensors operands = {ints(t, {7, -7, 7, -7, 5, 0, lowest(t), lowest(t)}),
                              ints(t, {2, 2, -2, -2, 0, 0, -1, 0})};
    expect_elementwise({"div", "", operands, {ints(t, {3, -3, -3, 3, 0, 0, lowest(t), 0})}});
    expect_elementwise({"rem", "", operands, {ints(t, {1, -1, 1, -1, 0, 0, 0, 0})}});
    const Tensor x = ints(t, {-7, 7, lowest(t)});
    expect_elementwise({"div", "", {x, Tensor::of(t, {}, {-1})}, {ints(t, {7, -7, lowest(t)})}});
    expect_elementwise({"div", "", {x, Tensor::of(t, {}, {0})}, {ints(t, {0, 0, 0})}});
    expect_elementwise({"div", "", {x, Tensor::of(t, {}, {2})}, {ints(t, {-3, 3, lowest(t) / 2})}});
  }
  for (const DType t : kUnsigned) {
    const Tensors operands = {ints(t, {7, 5, highest(t), 3}),
                              ints(t, {2, 0, highest(t), highest(t)})};
    expect_elementwise({"div", "", operands, {ints(t, {3, 0, 1, 0})}});
    expect_elementwise({"rem", "", operands, {ints(t, {1, 0, 0, 3})}});
  }
  verify();
}

TEST_P(Op, IntegerPowersWrapAndTruncate) {
  for (const DType t : kSigned) {
    expect_elementwise(
        {"pow",
         "",
         {ints(t, {1, -1, -1, 2, 0, 0, -3, -1}), ints(t, {-5, -3, -4, -1, -1, 0, 3, lowest(t)})},
         {ints(t, {1, -1, 1, 0, 0, 1, -27, 1})}});
  }
  for (const DType t : kIntegers) {
    expect_elementwise({"pow",
                        "",
                        {ints(t, {3, 2, -1}), ints(t, {39, 64, highest(t)})},
                        {ints(t, {4052555153018976267, 0, -1})}});
  }
  verify();
}

TEST_P(Op, FloatArithmeticFollowsIeee754) {
  for (const DType t : kFloats) {
    const Tensors operands = {vec(t, {kInf, kInf, 0, 1, -1, kNan, -5.5, kInf}),
                              vec(t, {kInf, -kInf, 0, 0, 0, 1, 2, 0})};
    expect_elementwise({"add", "", operands, {vec(t, {kInf, kNan, 0, 1, -1, kNan, -3.5, kInf})}});
    expect_elementwise({"sub", "", operands, {vec(t, {kNan, kInf, 0, 1, -1, kNan, -7.5, kInf})}});
    expect_elementwise({"mul", "", operands, {vec(t, {kInf, -kInf, 0, 0, 0, kNan, -11, kNan})}});
    expect_elementwise(
        {"div", "", operands, {vec(t, {kNan, kNan, kNan, kInf, -kInf, kNan, -2.75, kInf})}});
    expect_elementwise(
        {"rem", "", operands, {vec(t, {kNan, kNan, kNan, kNan, kNan, kNan, -1.5, kNan})}});
    expect_elementwise(
        {"pow", "", operands, {vec(t, {kInf, 0, 1, 1, 1, kNan, 30.25, 1})}, near(t)});
    expect_elementwise({"pow",
                        "",
                        {vec(t, {-2, -2, 4, 0}), vec(t, {3, 0.5, -0.5, -1})},
                        {vec(t, {-8, kNan, 0.5, kInf})},
                        near(t)});

    const Tensor x = vec(t, {-kInf, kNan, -2.25, 4});
    expect_elementwise({"neg", "", {x}, {vec(t, {kInf, kNan, 2.25, -4})}});
    expect_elementwise({"abs", "", {x}, {vec(t, {kInf, kNan, 2.25, 4})}});
    expect_elementwise({"mul", "", {x, Tensor::of(t, {}, {0})}, {vec(t, {kNan, kNan, 0, 0})}});
    expect_elementwise(
        {"pow", "", {x, Tensor::of(t, {}, {0.5})}, {vec(t, {kInf, kNan, kNan, 2})}, near(t)});
  }
  verify();
}

TEST_P(Op, HalvesRoundTheirResults) {
  expect_elementwise({"add",
                      "",
                      {vec(f16, {2048, 2050, 65504}), vec(f16, {1, 1, 16})},
                      {vec(f16, {2048, 2052, kInf})}});
  expect_elementwise({"mul",
                      "",
                      {vec(f16, {0x1p-14, 0x1p-24}), vec(f16, {0x1p-10, 0.5})},
                      {vec(f16, {0x1p-24, 0})}});
  expect_elementwise(
      {"add", "", {vec(bf16, {256, 258}), vec(bf16, {1, 1})}, {vec(bf16, {256, 260})}});
  verify();
}

TEST_P(Op, RoundingTakesTiesToEven) {
  for (const DType t : kFloats) {
    const Tensor x = vec(t, {-2.5, -1.5, -0.25, 0.5, 1.5, 2.5, 2.75, 4096, kInf, kNan});
    expect_elementwise({"round", "", {x}, {vec(t, {-2, -2, 0, 0, 2, 2, 3, 4096, kInf, kNan})}});
    expect_elementwise({"floor", "", {x}, {vec(t, {-3, -2, -1, 0, 1, 2, 2, 4096, kInf, kNan})}});
    expect_elementwise({"ceil", "", {x}, {vec(t, {-2, -1, 0, 1, 2, 3, 3, 4096, kInf, kNan})}});
  }
  const Tensor whole = vec(f32, {8388609, -1e30});
  for (const char* op : {"round", "floor", "ceil"}) expect_elementwise({op, "", {whole}, {whole}});
  verify();
}

TEST_P(Op, MinAndMaxKeepNanFromEitherSide) {
  for (const DType t : kFloats) {
    const Tensors operands = {vec(t, {kNan, 1, -kInf, 3, kNan}), vec(t, {1, kNan, 2, kInf, kNan})};
    expect_elementwise({"min", "", operands, {vec(t, {kNan, kNan, -kInf, 3, kNan})}});
    expect_elementwise({"max", "", operands, {vec(t, {kNan, kNan, 2, kInf, kNan})}});
  }
  for (const DType t : kIntegers) {
    const Tensors operands = {ints(t, {lowest(t), highest(t)}), ints(t, {1, 1})};
    expect_elementwise({"min", "", operands, {ints(t, {lowest(t), 1})}});
    expect_elementwise({"max", "", operands, {ints(t, {1, highest(t)})}});
  }
  verify();
}

TEST_P(Op, LogicIsBitwiseOnIntegers) {
  const Tensors truths = {vec(boolean, {0, 0, 1, 1}), vec(boolean, {0, 1, 0, 1})};
  expect_elementwise({"not", "", {truths[0]}, {vec(boolean, {1, 1, 0, 0})}});
  expect_elementwise({"and", "", truths, {vec(boolean, {0, 0, 0, 1})}});
  expect_elementwise({"or", "", truths, {vec(boolean, {0, 1, 1, 1})}});
  expect_elementwise({"xor", "", truths, {vec(boolean, {0, 1, 1, 0})}});
  expect_elementwise({"equal", "", truths, {vec(boolean, {1, 0, 0, 1})}});
  for (const DType t : kIntegers) {
    const Tensors operands = {ints(t, {0b1100, -1}), ints(t, {0b1010, 5})};
    expect_elementwise({"not", "", {operands[0]}, {ints(t, {-13, 0})}});
    expect_elementwise({"and", "", operands, {ints(t, {0b1000, 5})}});
    expect_elementwise({"or", "", operands, {ints(t, {0b1110, -1})}});
    expect_elementwise({"xor", "", operands, {ints(t, {0b0110, -6})}});
  }
  verify();
}

TEST_P(Op, ShiftsByTheWidthOrMoreGiveZero) {
  for (const DType t : kUnsigned) {
    const int64_t width = bit_width(t);
    const Tensors operands = {ints(t, {5, 12, -1, -1, -1, -1}),
                              ints(t, {0, 2, width - 1, width, 129, -1})};
    const auto top_bit = static_cast<int64_t>(uint64_t{1} << (width - 1));
    expect_elementwise({"shift_left", "", operands, {ints(t, {5, 48, top_bit, 0, 0, 0})}});
    expect_elementwise({"shift_right", "", operands, {ints(t, {5, 3, 1, 0, 0, 0})}});
  }
  verify();
}

TEST_P(Op, ComparisonsRespectSignsAndFailOnNan) {
  const auto compare = [&](const Tensors& operands, const std::vector<double>& equal,
                           const std::vector<double>& less, const std::vector<double>& either) {
    expect_elementwise({"equal", "", operands, {vec(boolean, equal)}});
    expect_elementwise({"less", "", operands, {vec(boolean, less)}});
    expect_elementwise({"less_equal", "", operands, {vec(boolean, either)}});
  };
  for (const DType t : kFloats) {
    compare({vec(t, {-0.0, -kInf, kInf, kNan, 1, 2}), vec(t, {0, 1, kInf, kNan, kNan, 1})},
            {1, 0, 1, 0, 0, 0}, {0, 1, 0, 0, 0, 0}, {1, 1, 1, 0, 0, 0});
  }
  for (const DType t : kIntegers) {
    compare({ints(t, {lowest(t), highest(t), 3, highest(t) - 1}),
             ints(t, {highest(t), 1, 3, highest(t)})},
            {0, 0, 1, 0}, {1, 0, 0, 1}, {1, 0, 1, 1});
  }
  verify();
}

TEST_P(Op, SelectTakesOneSideAndIgnoresTheOther) {
  const Tensor condition = vec(boolean, {1, 0, 0});
  for (const auto& [t, name] : kDTypeNames)
    expect_elementwise(
        {"select", "", {condition, vec(t, {7, 7, 7}), vec(t, {0, 0, 9})}, {vec(t, {7, 0, 9})}});
  expect_elementwise({"select",
                      "",
                      {condition, vec(f32, {1, kNan, kInf}), vec(f32, {kNan, 2, 3})},
                      {vec(f32, {1, 2, 3})}});
  expect({"select",
          "",
          {Tensor::of(boolean, {2, 1}, {1, 0}), vec(f32, {1, 2}), Tensor::of(f32, {}, {9})},
          {Tensor::of(f32, {2, 2}, {1, 2, 9, 9})}});
  verify();
}

TEST_P(Op, OperandsBroadcastAgainstEachOther) {
  expect({"sub",
          "",
          {Tensor::of(f32, {2, 1}, {10, 20}), counting(f32, {3})},
          {Tensor::of(f32, {2, 3}, {9, 8, 7, 19, 18, 17})}});
  expect({"mul",
          "",
          {counting(i32, {2, 1, 2}), counting(i32, {2, 1})},
          {Tensor::of(i32, {2, 2, 2}, {1, 2, 2, 4, 3, 4, 6, 8})}});
  expect({"add", "", {counting(f32, {}), counting(f32, {})}, {Tensor::of(f32, {}, {2})}});
  expect({"add", "", {counting(f32, {0, 1}), counting(f32, {3})}, {counting(f32, {0, 3})}});
  expect({"exp", "", {counting(f32, {2, 0})}, {counting(f32, {2, 0})}});
  verify();
}

TEST_P(Op, CastReachesEveryTypeFromEveryType) {
  for (const auto& [from, from_name] : kDTypeNames) {
    const std::vector<double> numbers = {0, 1, from == boolean ? 1.0 : 100.0};
    for (const auto& [t, name] : kDTypeNames)
      expect({"cast", to(t), {vec(from, numbers)}, {vec(t, numbers)}});
  }
  verify();
}

TEST_P(Op, CastFromFloatsTruncatesAndSaturates) {
  for (const DType t : kIntegers) {
    const int64_t low = lowest(t);
    const int64_t high = highest(t);
    for (const DType from : kFloats) {
      expect_elementwise(
          {"cast",
           to(t),
           {vec(from, {2.75, -2.75, -0.5, kNan, kInf, -kInf, 1e30, -1e30})},
           {ints(t, {2, is_signed_integer(t) ? -2 : 0, 0, 0, high, low, high, low})}});
    }
  }
  expect_elementwise({"cast",
                      to(i32),
                      {vec(f32, {0x1p31, 0x1p31 - 128})},
                      {vec(i32, {0x1p31 - 1, 0x1p31 - 128})}});
  expect_elementwise(
      {"cast", to(u32), {vec(f32, {0x1p32, 0x1.8p31})}, {vec(u32, {0x1p32 - 1, 0x1.8p31})}});
  expect_elementwise(
      {"cast", to(i64), {vec(f64, {0x1p63, -0x1p63})}, {ints(i64, {INT64_MAX, INT64_MIN})}});
  expect_elementwise({"cast", to(u64), {vec(f64, {0x1p63, 0x1p64})}, {ints(u64, {INT64_MIN, -1})}});
  expect_elementwise(
      {"cast", to(boolean), {vec(f32, {-0.0, 0.25, kNan, 1e-40})}, {vec(boolean, {0, 1, 1, 1})}});
  verify();
}

TEST_P(Op, CastBetweenIntegersWraps) {
  expect_elementwise({"cast", to(u8), {ints(i32, {257, -1})}, {ints(u8, {1, 255})}});
  expect_elementwise({"cast", to(i8), {ints(u16, {200, 65535})}, {ints(i8, {-56, -1})}});
  expect_elementwise({"cast", to(u64), {ints(i8, {-2})}, {ints(u64, {-2})}});
  expect_elementwise({"cast", to(i64), {ints(u32, {-1})}, {ints(i64, {4294967295})}});
  expect_elementwise(
      {"cast", to(boolean), {ints(i64, {256, INT64_MIN, 0})}, {vec(boolean, {1, 1, 0})}});
  verify();
}

TEST_P(Op, CastToFloatsRoundsToNearestAndReachesHalvesThroughF32) {
  expect_elementwise({"cast", to(f32), {ints(u64, {-1})}, {vec(f32, {0x1p64})}});
  // By way of f64 this would become a tie, and round down.
  expect_elementwise(
      {"cast", to(f32), {ints(i64, {0x1000'0010'0000'0001})}, {vec(f32, {0x1p60 + 0x1p37})}});
  expect_elementwise(
      {"cast", to(f32), {vec(f64, {1e300, 1e-300, kNan})}, {vec(f32, {kInf, 0, kNan})}});
  expect_elementwise({"cast",
                      to(f16),
                      {vec(f32, {2049, 2051, 65519, 65520, 0x1.8p-24, kNan})},
                      {vec(f16, {2048, 2052, 65504, kInf, 0x1p-23, kNan})}});
  expect_elementwise({"cast",
                      to(bf16),
                      {vec(f32, {257, 259, 3.4e38, kNan})},
                      {vec(bf16, {256, 260, kInf, kNan})}});
  expect_elementwise(
      {"cast", to(f32), {vec(f16, {0x1p-24, -kInf, kNan})}, {vec(f32, {0x1p-24, -kInf, kNan})}});
  // Each is just above a tie, which f32 cannot tell from the tie itself.
  expect_elementwise({"cast", to(f16), {vec(f64, {2049 + 0x1p-20})}, {vec(f16, {2048})}});
  expect_elementwise({"cast", to(bf16), {ints(i32, {0x4040'0001})}, {vec(bf16, {0x1p30})}});
  verify();
}

TEST_P(Op, BitcastKeepsEveryBit) {
  expect_elementwise(
      {"bitcast", to(i32), {vec(f32, {1, -0.0})}, {ints(i32, {0x3f80'0000, INT32_MIN})}});
  expect_elementwise({"bitcast", to(f64), {ints(u64, {0x4000'0000'0000'0000})}, {vec(f64, {2})}});
  expect_elementwise({"bitcast", to(bf16), {vec(f16, {1})}, {vec(bf16, {0x1p-7})}});
  expect_elementwise({"bitcast", to(u8), {ints(i8, {-3})}, {ints(u8, {253})}});
  Tensor signalling = ints(u16, {0x7c01});
  signalling.dtype = f16;
  expect_elementwise({"bitcast", to(u16), {signalling}, {ints(u16, {0x7c01})}});
  verify();
}

}  // namespace
}  // namespace graft::test::ops
