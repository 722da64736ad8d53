// Functions over their whole range, against the C library's extended precision.
#include <cfloat>
#include <cmath>
#include <numbers>

#include "targets/op_suite/suite.hpp"

namespace graft::test::ops {
namespace {

using Function = long double (*)(long double);

// Both signs of: every binade of f32, a fine grid where the curves bend, and the edges of exp.
std::vector<double> whole_range() {
  std::vector<double> numbers = {0,           kInf,  kNan,  FLT_MAX, 1 - 0x1p-24,
                                 1 + 0x1p-23, 88.72, 88.73, 103.9,   709.7};
  for (int quarters = -149 * 4; quarters < 128 * 4; ++quarters)
    numbers.push_back(std::exp2(quarters / 4.0));
  for (int step = 1; step <= 1000; ++step)
    numbers.insert(numbers.end(), {step * 0.00613, step * 0.1103});
  for (size_t i = numbers.size(); i-- > 0;) numbers.push_back(-numbers[i]);
  return numbers;
}

// `absolute` is in units of the type's precision, for formulas in which terms cancel.
Case over(const std::vector<double>& arguments, DType dtype, const char* op, Function function,
          double absolute = 0, const char* attributes = "") {
  const Tensor x = vec(dtype, arguments);
  Tensor y = x;
  for (int64_t i = 0; i < x.size(); ++i) y.set(i, static_cast<double>(function(x.at(i))));
  Tolerance tolerance = near(dtype);
  // Results that are close to underflow have few bits, or none.
  const double underflow = dtype == f16 ? 0x1p-24 : 100 * (dtype == f64 ? DBL_MIN * 10 : FLT_MIN);
  tolerance.absolute = underflow + (absolute * tolerance.of_element);
  return {op, attributes, {x}, {y}, tolerance};
}

long double sigmoid(long double x) { return 1 / (1 + expl(-x)); }
long double silu(long double x) { return x * sigmoid(x); }
long double gelu(long double x) { return x / 2 * erfcl(-x / std::numbers::sqrt2_v<long double>); }
long double tanh_gelu(long double x) {
  return x *
         sigmoid(2 * sqrtl(2 / std::numbers::pi_v<long double>) * (x + (0.044715L * x * x * x)));
}

TEST_P(Op, FunctionsOfNetworksHoldOverTheirWholeRange) {
  for (const DType t : kFloats) {
    expect(over(whole_range(), t, "exp", expl));
    expect(over(whole_range(), t, "log", logl));
    expect(over(whole_range(), t, "erf", erfl));
    expect(over(whole_range(), t, "tanh", tanhl));
    expect(over(whole_range(), t, "sqrt", sqrtl));
    expect(over(whole_range(), t, "sigmoid", sigmoid));
    expect(over(whole_range(), t, "silu", silu));
    expect(over(whole_range(), t, "gelu", gelu, 1));
    expect(over(whole_range(), t, "gelu", tanh_gelu, 1, "approximation = \"tanh\""));
  }
  verify();
}

TEST_P(Op, OtherFunctionsAreAsInC) {
  const std::vector<std::pair<const char*, Function>> functions = {
      {"expm1", expm1l}, {"log1p", log1pl}, {"sin", sinl},    {"cos", cosl},   {"tan", tanl},
      {"asin", asinl},   {"acos", acosl},   {"atan", atanl},  {"sinh", sinhl}, {"cosh", coshl},
      {"asinh", asinhl}, {"acosh", acoshl}, {"atanh", atanhl}};
  for (const DType t : kFloats) {
    for (const auto& [op, function] : functions) expect(over(whole_range(), t, op, function));
  }
  verify();
}

TEST_P(Op, PowersHoldOverTheWholeRangeOfTheirBase) {
  const Tensor x = vec(f32, whole_range());
  for (const double exponent : {0.45, -1.5, 0.0, 1.0, -3.0, 4.0, 77.7, 1e30, kInf, kNan}) {
    const Tensor y = vec(f32, std::vector(x.size(), exponent));
    Tensor powers = x;
    for (int64_t i = 0; i < x.size(); ++i) powers.set(i, std::pow(x.at(i), y.at(i)));
    Tolerance tolerance = near(f32);
    tolerance.absolute = 100 * FLT_MIN;
    expect({"pow", "", {x, y}, {powers}, tolerance});
  }
  verify();
}

TEST_P(Op, AnAngleIsUnaffectedByItsNeighbours) {
  for (const auto& [op, function] :
       {std::pair<const char*, Function>{"sin", sinl}, {"cos", cosl}, {"tan", tanl}})
    expect(over(whole_range(), DType::f32, op, function));
  verify();
}

}  // namespace
}  // namespace graft::test::ops
