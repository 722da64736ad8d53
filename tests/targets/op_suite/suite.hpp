// The suite that every backend passes: each rule of docs/graph.md, with expected values that no
// backend had a part in. A test lists its cases, and `verify` runs them all as one graph.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <limits>
#include <source_location>
#include <string>
#include <vector>

#include "support/compare.hpp"
#include "support/run.hpp"

namespace graft::test::ops {

struct Backend {
  std::string name;
  Settings settings;
  // Operands after the first are constants, which passes and code generators treat specially.
  bool has_constant_operands = false;

  friend std::ostream& operator<<(std::ostream& stream, const Backend& backend) {
    return stream << backend.name;
  }
};

struct Case {
  std::string op;
  std::string attributes;
  Tensors operands;
  Tensors expected;
  Tolerance tolerance = kExact;
};

class Op : public testing::TestWithParam<Backend> {
 protected:
  using Where = std::source_location;

  void expect(Case example, Where where = Where::current());
  // For vectors of one length. They are repeated, so that each element meets a backend's full
  // vectors, and the last of them its remainder loop.
  void expect_elementwise(Case example, Where where = Where::current());
  void verify();

  // Checks that a case fails as it runs, with an index out of range.
  static void expect_bad_index(const Case& example, Where where = Where::current());

  // A graph with the cases side by side, and its inputs.
  static std::string graph_of(const std::vector<Case>& cases, Tensors& inputs);

 private:
  std::vector<Case> cases_;
  std::vector<Where> places_;
};

using enum DType;

inline constexpr std::array kFloats = {f16, bf16, f32, f64};
inline constexpr std::array kSigned = {i8, i16, i32, i64};
inline constexpr std::array kUnsigned = {u8, u16, u32, u64};
inline constexpr std::array kIntegers = {i8, i16, i32, i64, u8, u16, u32, u64};
inline constexpr std::array kNumbers = {i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64};

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

inline Tensor vec(DType dtype, const std::vector<double>& numbers) {
  return Tensor::of(dtype, {std::ssize(numbers)}, numbers);
}
// These wrap to the type.
inline Tensor ints(DType dtype, const std::vector<int64_t>& numbers) {
  return Tensor::of_integers(dtype, {std::ssize(numbers)}, numbers);
}
// 1, 2, 3, ...
Tensor counting(DType dtype, const Dims& dims);

// Of an integer type; the highest u64 is given as -1.
int64_t lowest(DType dtype);
int64_t highest(DType dtype);

// A few units in the last place of a float type, relative to each element.
Tolerance near(DType dtype);

}  // namespace graft::test::ops
