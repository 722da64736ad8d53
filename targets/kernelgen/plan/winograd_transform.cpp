#include "kernelgen/plan/winograd_transform.hpp"

namespace graft::kernelgen {
namespace {

// F(4, 3)'s points. Nearly reciprocal ones keep the transforms' entries close to 1, which loses
// less precision than the textbook's 1 and 2.
constexpr double kNear = 0.625;
constexpr double kFar = 1.5;

}  // namespace

WinogradTransform::WinogradTransform(int64_t outputs) : outputs_(outputs) {
  const std::vector<double> finite = outputs == 2
                                         ? std::vector<double>{0, 1, -1}
                                         : std::vector<double>{0, kNear, -kNear, kFar, -kFar};
  for (const double point : finite) {
    double lagrange = 1;
    for (const double other : finite) lagrange *= other == point ? 1 : point - other;
    filter_.push_back({1 / lagrange, point / lagrange, point * point / lagrange});
  }
  filter_.push_back({0, 0, 1});
}

std::vector<Expr> WinogradTransform::of_input(const std::vector<Expr>& cells) const {
  const std::vector<Expr>& d = cells;
  if (outputs_ == 2) return {d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  const auto end = [&](size_t i) {
    return multiply_add(d[i], kNear * kNear * kFar * kFar,
                        multiply_add(d[i + 2], -(kNear * kNear + kFar * kFar), d[i + 4]));
  };
  std::vector<Expr> values{end(0)};
  for (const auto& [point, other] : {std::pair{kNear, kFar}, {kFar, kNear}}) {
    const Expr even = multiply_add(d[2], -other * other, d[4]);
    const Expr odd = multiply_add(d[1], -other * other, d[3]);
    values.push_back(multiply_add(odd, point, even));
    values.push_back(multiply_add(-odd, point, even));
  }
  values.push_back(end(1));
  return values;
}

std::vector<Expr> WinogradTransform::to_output(const std::vector<Expr>& products) const {
  const std::vector<Expr>& m = products;
  const Expr near_sum = m[1] + m[2];
  const Expr near_difference = m[1] - m[2];
  if (outputs_ == 2) return {m[0] + near_sum, near_difference + m[3]};
  const Expr far_sum = m[3] + m[4];
  const Expr far_difference = m[3] - m[4];
  return {m[0] + near_sum + far_sum, multiply_add(near_difference, kNear, far_difference * kFar),
          multiply_add(near_sum, kNear * kNear, far_sum * (kFar * kFar)),
          multiply_add(near_difference, kNear * kNear * kNear,
                       multiply_add(far_difference, kFar * kFar * kFar, m[5]))};
}

}  // namespace graft::kernelgen
