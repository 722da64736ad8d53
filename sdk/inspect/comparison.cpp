#include "inspect/comparison.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "graft/cxx/text.hpp"

namespace graft::inspect {
namespace {

// As for `verify`: ten times the error of the least exact bundled kernel, and what approximate
// functions err by however small their result is.
constexpr double kRoundingShare = 1e-4;
constexpr double kLeastAbsolute = 1e-6;

double rounding_of(DType dtype) {
  return dtype == DType::bf16 ? 3e-2 : dtype == DType::f16 ? 4e-3 : 0;
}

std::string brief(double number) {
  std::array<char, 32> text{};
  return {text.data(),
          std::to_chars(text.begin(), text.end(), number, std::chars_format::general, 3).ptr};
}

// Exact for any two integers.
double distance(const Tensor& a, const Tensor& b, int64_t index) {
  const auto x = a.at<long double>(index);
  const auto y = b.at<long double>(index);
  if (x == y || (std::isnan(x) && std::isnan(y))) return 0;
  return std::isfinite(x) && std::isfinite(y) ? static_cast<double>(std::abs(x - y)) : INFINITY;
}

// Leaving out the elements that are equal keeps a mask's -1e38 from excusing all others.
double scale_of_differing(const Tensor& got, const Tensor& expected) {
  double scale = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double magnitude = std::abs(expected.at(i));
    if (magnitude > scale && std::isfinite(magnitude) && got.at(i) != expected.at(i))
      scale = magnitude;
  }
  return scale;
}

}  // namespace

void Tolerance::allow_for(DType dtype) {
  if (rounding_of(dtype) > rounding_of(coarsest)) coarsest = dtype;
}

double Tolerance::share() const { return kRoundingShare + rounding_of(coarsest); }

Comparison compare(const Tensor& got, const Tensor& expected, Tolerance tolerance) {
  if (got.dims != expected.dims) {
    return {.has_same_shape = false,
            .error = INFINITY,
            .text = concat("it has the shape ", got.dims, ", and should have ", expected.dims)};
  }
  if (got == expected) return {.text = "equal"};
  tolerance.allow_for(got.dtype);
  tolerance.allow_for(expected.dtype);
  const bool rounds = is_float(got.dtype);
  const double relative = tolerance.relative.value_or(rounds ? tolerance.share() : 0);
  Comparison result;
  if (tolerance.absolute) {
    result.absolute = *tolerance.absolute;
  } else if (rounds) {
    result.absolute =
        std::max(kLeastAbsolute, tolerance.share() * scale_of_differing(got, expected));
  }

  int64_t worst = -1;
  double allowed_there = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double error = distance(got, expected, i);
    if (error == 0) continue;
    const double allowed =
        result.absolute + (std::isinf(error) ? 0 : relative * std::abs(expected.at(i)));
    const bool is_wrong = error > allowed;
    const bool is_first_wrong = is_wrong && result.wrong_count++ == 0;
    if (!is_first_wrong && (error <= result.error || (!is_wrong && result.wrong_count > 0)))
      continue;
    result.error = error;
    worst = i;
    allowed_there = allowed;
  }
  if (worst < 0) return {.text = "equal"};
  result.place = coordinates(worst, expected.dims);
  result.text = concat(result.wrong_count > 0
                           ? concat(result.wrong_count, " of ", counted(expected.size(), "element"),
                                    result.wrong_count == 1 ? " is" : " are", " off; ")
                           : "",
                       "the largest error is ", brief(result.error), " at ", result.place, ": ",
                       got.element_text(worst), " for ", expected.element_text(worst), ", where ",
                       brief(allowed_there), " is allowed");
  return result;
}

Spread spread_of(const Tensor& tensor) {
  Spread spread;
  double low = 0;
  double high = 0;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const double value = tensor.at(i);
    if (!std::isfinite(value)) {
      if (spread.is_finite()) spread.first_not_finite = i;
      ++(std::isnan(value) ? spread.nan_count
         : value > 0       ? spread.above_count
                           : spread.below_count);
      continue;
    }
    if (spread.finite_count == 0 || value < low) std::tie(low, spread.lowest) = std::pair(value, i);
    if (spread.finite_count == 0 || value > high)
      std::tie(high, spread.highest) = std::pair(value, i);
    ++spread.finite_count;
  }
  return spread;
}

std::string describe_spread(const Tensor& tensor) {
  const Spread spread = spread_of(tensor);
  std::string text = tensor.type_text();
  if (spread.finite_count > 0)
    text += concat(", from ", tensor.element_text(spread.lowest), " to ",
                   tensor.element_text(spread.highest));
  Names others;
  for (const auto& [count, what] : {std::pair{spread.nan_count, " NaN"},
                                    {spread.above_count, " inf"},
                                    {spread.below_count, " -inf"}}) {
    if (count > 0) others.push_back(concat(count, what));
  }
  return others.empty() ? text : concat(text, ", with ", join(others, " and "));
}

Dims coordinates(int64_t index, const Dims& dims) {
  Dims place(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; index /= dims[axis]) place[axis] = index % dims[axis];
  return place;
}

}  // namespace graft::inspect
