#include "expression/symbolic.hpp"

#include <bit>
#include <cmath>
#include <numeric>

#include "expression/views.hpp"

namespace graft::onnx {
namespace {

constexpr int64_t kLongestList = 64;
// Each result is followed as it is made, so only a chain of floats can be longer.
constexpr int kDeepest = 64;
// Scales such as 0.5 and 1.25. Any other float is rounded, and has to be computed as one.
constexpr int64_t kFinestScale = 1024;
// Below this, a quotient in f32 is on the same side of each integer as the exact one.
constexpr int64_t kLargestExactFloat = int64_t{1} << 23;

bool is_among(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, op) > 0;
}

bool is_short_shape(const Shape& shape) {
  return is_static(shape) && product(shape).number() <= kLongestList;
}

// Narrower types wrap or round too soon.
bool can_follow(DType dtype) {
  return dtype == DType::boolean || (bit_width(dtype) >= 32 && !is_unsigned_integer(dtype));
}

// Rounds towards zero.
Integer divide(const Integer& a, const Integer& b) {
  if (b.bounds().max < 0) return divide(a * -1, b * -1);
  if (a.bounds().min >= 0) return Integer::floor_div(a, b);
  return Integer::floor_div(Integer::max(a, 0), b) - Integer::floor_div(Integer::max(a * -1, 0), b);
}

}  // namespace

bool is_short(Tensor tensor) { return is_short_shape(tensor.shape()); }

std::optional<Integers> ShapeArithmetic::follow(Tensor tensor) {
  if (is_float(tensor.dtype()) || !is_short(tensor)) return std::nullopt;
  Integers integers;
  for (const Element& element : elements_of(tensor)) {
    if (!element) return std::nullopt;
    integers.push_back(element->numerator);
  }
  return integers;
}

std::optional<double> ShapeArithmetic::number_at(Tensor tensor, int64_t index) {
  if (tensor.is_constant()) return tensor.to_vector<double>()[index];
  const Element element = is_short(tensor) ? elements_of(tensor)[index] : std::nullopt;
  if (!element || !element->numerator.is_number()) return std::nullopt;
  return static_cast<float>(element->numerator.number()) / static_cast<float>(element->denominator);
}

Tensor ShapeArithmetic::simplify(Tensor tensor) {
  if (tensor.is_constant() || tensor.is_input()) return tensor;
  const std::optional<Integers> integers = follow(tensor);
  if (!integers) return tensor;
  Tensor direct = cast(reshape(builder_->list(*integers), tensor.shape()), tensor.dtype());
  if (std::ranges::all_of(*integers, &Integer::is_number)) direct = builder_->evaluate(direct);
  known_.emplace(direct, known_.at(tensor));
  return direct;
}

Integers ShapeArithmetic::measure(Tensor tensor, std::string_view stem, Bounds bounds) {
  if (!is_short(tensor))
    throw unsupported("an operand of shape ", tensor.shape(), " is too large to decide a shape");
  Elements elements = elements_of(tensor);
  const Tensor all = cast(flatten(tensor), DType::i64);
  Integers integers;
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    if (!elements[i] && bounds.min >= 0) {
      elements[i] = {Integer(builder_->measure(slice_at(all, 0, i), stem, bounds))};
    } else if (!elements[i]) {
      // A symbol is never negative, so it takes two. A position beyond the bounds is as good as one
      // at them.
      const Tensor x = clamp(slice_at(all, 0, i), bounds.min, bounds.max);
      elements[i] = {Integer(builder_->measure(maximum(x, 0), stem, {0, bounds.max})) -
                     Integer(builder_->measure(maximum(-x, 0), stem, {0, -bounds.min}))};
    }
    integers.push_back(elements[i]->numerator);
  }
  // Others that read the tensor get the same symbols, unless these have been clamped.
  if (bounds.min >= 0) known_[tensor] = std::move(elements);
  return integers;
}

const ShapeArithmetic::Elements& ShapeArithmetic::elements_of(Value value, int depth) {
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  Elements elements(value.element_count());
  if (value.is_constant() && !is_float(value.dtype()) && value.dtype() != DType::u64) {
    std::ranges::transform(value.to_vector<int64_t>(), elements.begin(),
                           [](int64_t number) { return Fraction{number}; });
  } else if (value.is_constant()) {
    std::ranges::transform(
        value.to_vector<double>(), elements.begin(), [](double number) -> Element {
          const double scaled = number * kFinestScale;
          if (!(std::abs(number) <= kLargestExactFloat) || scaled != std::trunc(scaled)) return {};
          const int64_t common = std::gcd(static_cast<int64_t>(scaled), kFinestScale);
          return Fraction{static_cast<int64_t>(scaled) / common, kFinestScale / common};
        });
  } else if (value.producer() && !value.producer().output(1) && can_follow(value.dtype()) &&
             depth < kDeepest) {
    try {
      if (Elements computed = compute(value.producer(), depth + 1);
          computed.size() == elements.size())
        elements = std::move(computed);
    } catch (const Error& error) {
      // Such as an overflow or a division by what may be zero, which a run can still compute.
      if (error.code() != GRAFT_INVALID_INPUT && error.code() != GRAFT_UNSUPPORTED) throw;
    }
  }
  return known_[value] = std::move(elements);
}

// Empty if the op is none that can be followed.
ShapeArithmetic::Elements ShapeArithmetic::compute(Node node, int depth) {
  const std::string op = node.op();
  const std::vector<Value> inputs = node.inputs();
  if (op == "extent") return {Fraction{Integer(node.get_extents("value")[0])}};
  if (!std::ranges::all_of(inputs, [](Value input) { return is_short_shape(input.shape()); }))
    return {};
  if (op == "reshape") return elements_of(inputs[0], depth);
  if (is_among(op, {"slice", "concat", "transpose", "broadcast", "pad"}))
    return move(op, inputs, {}, node.attributes(), depth);
  if (op == "gather" && inputs[1].is_constant())
    return move(op, {inputs[0]}, inputs[1], node.attributes(), depth);

  const Shape shape = node.output().shape();
  const bool is_total = op == "reduce" && product(shape) == 1 && inputs[0].element_count() > 0;
  if (!is_total &&
      !is_among(op, {"cast", "floor", "ceil", "neg", "abs", "not", "add", "sub", "mul", "div",
                     "rem", "min", "max", "equal", "less", "less_equal", "and", "or", "select"}))
    return {};
  std::vector<Elements> operands;
  operands.reserve(inputs.size());
  for (const Value input : inputs) {
    operands.push_back(is_total || input.shape() == shape
                           ? elements_of(input, depth)
                           : move("broadcast", {input}, {}, {{"shape", shape}}, depth));
  }
  if (is_total) {
    Element total = operands[0].front();
    for (const Element& next : std::span(operands[0]).subspan(1))
      total = total && next ? combine(node, {*total, *next}) : std::nullopt;
    return {total};
  }
  Elements results;
  for (size_t i = 0; i < operands[0].size(); ++i) {
    std::vector<Fraction> own;
    for (const Elements& operand : operands) {
      if (operand[i]) own.push_back(*operand[i]);
    }
    if (op == "select" && operands[0][i] && operands[0][i]->numerator.is_number()) {
      results.push_back(operands[operands[0][i]->numerator.is(0) ? 2 : 1][i]);
      continue;
    }
    results.push_back(own.size() == operands.size() ? combine(node, own) : std::nullopt);
  }
  return results;
}

// The op is applied to the elements' positions, which tells where each one goes.
ShapeArithmetic::Elements ShapeArithmetic::move(std::string_view op,
                                                const std::vector<Value>& moved, Value indices,
                                                const Attributes& attributes, int depth) {
  Elements pool;
  std::vector<Value> positions;
  for (const Value input : moved) {
    const Elements& elements = elements_of(input, depth);
    positions.push_back(builder_->integers(
        input.dims(), axis_range(std::ssize(pool), std::ssize(pool) + std::ssize(elements))));
    pool.insert(pool.end(), elements.begin(), elements.end());
  }
  positions.push_back(indices);
  Graph& graph = builder_->graph();
  Elements results;
  for (const int64_t position :
       graph.evaluate(graph.add(op, positions, attributes)).to_vector<int64_t>())
    results.push_back(pool[position]);
  return results;
}

ShapeArithmetic::Element ShapeArithmetic::round(Node node, const Fraction& x) {
  const DType from = node.input(0).dtype();
  const DType to = node.output().dtype();
  const auto at_most = [&](int64_t limit) {
    if (x.numerator.is_number()) return std::abs(x.numerator.number()) <= limit;
    builder_->require_at_most(
        x.numerator.extent(), limit,
        concat("a size is past what ", limit == INT32_MAX ? "i32" : "f32", " holds exactly"));
    return true;
  };
  if (node.is("cast") && is_float(to)) return x;
  if ((from == DType::f32 || to == DType::i32) &&
      !at_most(from == DType::f32 ? kLargestExactFloat : INT32_MAX))
    return std::nullopt;
  if (to == DType::boolean) return Fraction{1 - Integer::equal(x.numerator, 0)};
  if (x.denominator == 1) return x;
  if (node.is("cast")) return Fraction{divide(x.numerator, x.denominator)};
  return Fraction{
      (node.is("floor") ? Integer::floor_div : Integer::ceil_div)(x.numerator, x.denominator)};
}

ShapeArithmetic::Element ShapeArithmetic::combine(Node node,
                                                  const std::vector<Fraction>& operands) {
  std::string op = node.op();
  if (is_among(op, {"cast", "floor", "ceil"})) return round(node, operands[0]);
  if (op == "reduce") op = node.get_string("kind");

  // A float with any other denominator has been rounded.
  int64_t unit = 1;
  for (const Fraction& operand : operands) {
    if (!std::has_single_bit(static_cast<uint64_t>(operand.denominator)) ||
        operand.denominator > kLargestExactFloat)
      return std::nullopt;
    unit = std::max(unit, operand.denominator);
  }
  const auto in_units = [&](const Fraction& x) { return x.numerator * (unit / x.denominator); };
  const Integer a = in_units(operands.front());
  const Integer b = in_units(operands.back());
  const DType dtype = node.input(0).dtype();

  if (op == "neg") return Fraction{a * -1, unit};
  if (op == "abs") return Fraction{Integer::max(a, a * -1), unit};
  if (op == "add" || op == "sum") return Fraction{a + b, unit};
  if (op == "sub") return Fraction{a - b, unit};
  if (op == "min") return Fraction{Integer::min(a, b), unit};
  if (op == "max") return Fraction{Integer::max(a, b), unit};
  if (op == "mul" || op == "prod") {
    return Fraction{operands[0].numerator * operands[1].numerator,
                    operands[0].denominator * operands[1].denominator};
  }
  if (op == "equal") return Fraction{Integer::equal(a, b)};
  if (op == "less") return Fraction{Integer::less(a, b)};
  if (op == "less_equal") return Fraction{1 - Integer::less(b, a)};
  if (op == "select")
    return Fraction{b + (operands[0].numerator * (in_units(operands[1]) - b)), unit};
  if (dtype == DType::boolean)
    return Fraction{op == "not" ? 1 - a : op == "and" ? a * b : Integer::max(a, b)};
  if (op == "div" && is_float(dtype) && !b.is(0))
    return Fraction{b.number() < 0 ? a * -1 : a, std::abs(b.number())};
  if (op == "div" && !is_float(dtype)) return Fraction{divide(a, b)};
  if (op == "rem" && !is_float(dtype)) return Fraction{a - (divide(a, b) * b)};
  return std::nullopt;
}

}  // namespace graft::onnx
