#include "kernelgen/fusion/elementwise.hpp"

#include <limits>
#include <map>
#include <optional>
#include <string>

#include "kernelgen/fusion/quantization.hpp"
#include "kernelgen/ir/builder.hpp"

namespace graft::kernelgen {
namespace {

using Operands = const std::vector<Expr>&;

// What the rules need of a node, which is gone by the time that its kernel is written.
struct Facts {
  explicit Facts(Node node) : op(node.op()), result(node.output().dtype()) {
    if (node.is("clip")) numbers = {node.get_float("min"), node.get_float("max")};
    if (node.is("leaky_relu")) numbers = {node.get_float("alpha")};
    if (node.is("hard_sigmoid")) numbers = {node.get_float("alpha"), node.get_float("beta")};
    if ((node.is("pow") || node.is("quantize")) && node.input(1).is_constant() &&
        node.input(1).element_count() == 1)
      numbers = node.input(1).to_vector<double>();
    if (node.is("wrap_index")) extent = Size::of(node.get_extents("extent")[0]);
    uses_tanh = node.is("gelu") && node.get_string("approximation") == "tanh";
  }

  std::string op;
  DType result;
  std::vector<double> numbers;
  Size extent;
  bool uses_tanh;
};

// The operands are promoted, and the result is rounded to the node's type afterwards.
struct Site {
  Operands in;
  const Facts& node;
  VectorMath math;
  const Expr& x = in[0];
  const Expr& y = in[in.size() > 1 ? 1 : 0];
};

struct Rule {
  int64_t cost;
  Expr (*apply)(const Site&);
};

bool is_real(const Expr& x) { return is_float(x.dtype()); }

Expr absolute(const Expr& x) { return is_real(x) ? call("fabs", x) : select(x < 0, -x, x); }

// The divisors that would trap are 0 and, for the lowest dividend, -1.
Expr is_trapping_divisor(const Expr& y) {
  return is_signed_integer(y.dtype()) ? equal(y, 0) | equal(y, -1) : equal(y, 0);
}

Expr quotient(const Expr& x, const Expr& y) {
  if (is_real(x)) return x / y;
  const Expr traps = is_trapping_divisor(y);
  return select(traps, x * y, x / select(traps, 1, y));
}

Expr remainder(const Expr& x, const Expr& y) {
  return is_real(x) ? call("fmod", x, y) : x % select(is_trapping_divisor(y), 1, y);
}

Expr integer_power(const Expr& x, const Expr& y) {
  Builder& k = *x.builder();
  const Type type{x.dtype(), std::max(x.lanes(), y.lanes())};
  const Variable product = k.variable(type, 1);
  const Variable square = k.variable(type, x);
  const Variable bits = k.variable(type, y);
  k.loop(bit_width(type.dtype), [&](const Expr&) {
    product.set(select(equal(bits.get() & 1, 0), product.get(), product.get() * square.get()));
    square.set(square.get() * square.get());
    bits.set(bits.get() >> 1);
  });
  // With a base of 1 or -1 only the exponent's lowest bit counts, whatever its sign.
  return select((y < 0) & !equal(absolute(x), 1), 0, product.get());
}

Expr power(const Site& s) {
  if (!is_real(s.x)) return integer_power(s.x, s.y);
  for (const double n : s.node.numbers) {
    if (n == 2) return s.x * s.x;
    if (n == 3 && s.math.approximate) return s.x * s.x * s.x;
  }
  return s.math.pow(s.x, s.y);
}

Expr shifted(const Site& s, Combine shift) {
  const int width = bit_width(s.x.dtype());
  return select(s.y < width, shift(s.x, s.y & (width - 1)), 0);
}

Expr clamp(const Expr& x, double low, double high) { return at_most(at_least(x, low), high); }

Expr in_steps(const Site& s) { return s.node.numbers == std::vector{1.0} ? s.x : s.x / s.y; }
Expr quantize(const Site& s) { return quantize_steps(in_steps(s), s.in[2]); }

Expr library_call(const Site& s) { return call(s.node.op, s.x); }

const std::map<std::string, Rule, std::less<>>& rules() {
  static const auto kRules = [] {
    std::map<std::string, Rule, std::less<>> all{
        {"neg", {1, [](const Site& s) { return -s.x; }}},
        {"abs", {1, [](const Site& s) { return absolute(s.x); }}},
        {"exp", {18, [](const Site& s) { return s.math.exp(s.x); }}},
        {"log", {28, [](const Site& s) { return s.math.log(s.x); }}},
        {"expm1", {28, [](const Site& s) { return s.math.expm1(s.x); }}},
        {"log1p", {40, [](const Site& s) { return s.math.log1p(s.x); }}},
        {"erf", {30, [](const Site& s) { return s.math.erf(s.x); }}},
        {"tanh", {30, [](const Site& s) { return s.math.tanh(s.x); }}},
        {"sin", {30, [](const Site& s) { return s.math.sin(s.x); }}},
        {"cos", {30, [](const Site& s) { return s.math.cos(s.x); }}},
        {"tan", {30, [](const Site& s) { return s.math.tan(s.x); }}},
        {"asin", {30, [](const Site& s) { return s.math.asin(s.x); }}},
        {"acos", {30, [](const Site& s) { return s.math.acos(s.x); }}},
        {"atan", {30, [](const Site& s) { return s.math.atan(s.x); }}},
        {"sqrt", {8, library_call}},
        {"floor", {1, library_call}},
        {"ceil", {1, library_call}},
        {"round", {1, [](const Site& s) { return call("rint", s.x); }}},
        {"add", {1, [](const Site& s) { return s.x + s.y; }}},
        {"sub", {1, [](const Site& s) { return s.x - s.y; }}},
        {"mul", {1, [](const Site& s) { return s.x * s.y; }}},
        {"div", {8, [](const Site& s) { return quotient(s.x, s.y); }}},
        {"rem", {200, [](const Site& s) { return remainder(s.x, s.y); }}},
        {"pow", {40, power}},
        {"min", {3, [](const Site& s) { return minimum(s.x, s.y); }}},
        {"max", {3, [](const Site& s) { return maximum(s.x, s.y); }}},
        {"not", {1, [](const Site& s) { return s.x ^ -1; }}},
        {"and", {1, [](const Site& s) { return s.x & s.y; }}},
        {"or", {1, [](const Site& s) { return s.x | s.y; }}},
        {"xor", {1, [](const Site& s) { return s.x ^ s.y; }}},
        {"shift_left", {3, [](const Site& s) { return shifted(s, operator<<); }}},
        {"shift_right", {3, [](const Site& s) { return shifted(s, operator>>); }}},
        {"equal", {1, [](const Site& s) { return equal(s.x, s.y); }}},
        {"less", {1, [](const Site& s) { return s.x < s.y; }}},
        {"less_equal", {1, [](const Site& s) { return s.x <= s.y; }}},
        {"select", {1, [](const Site& s) { return select(s.x, s.y, s.in[2]); }}},
        {"cast", {8, [](const Site& s) { return s.x; }}},
        {"bitcast", {1, [](const Site& s) { return bitcast(s.x, s.node.result); }}},
        {"wrap_index", {12, [](const Site& s) { return wrap_index(s.x, s.node.extent); }}},
        {"quantize", {5, quantize}},
        {"dequantize", {4, [](const Site& s) { return dequantize(s.x, s.y, s.in[2]); }}},
        {"relu", {1, [](const Site& s) { return at_least(s.x, 0); }}},
        {"clip",
         {2, [](const Site& s) { return clamp(s.x, s.node.numbers[0], s.node.numbers[1]); }}},
        {"leaky_relu",
         {3, [](const Site& s) { return select(s.x < 0, s.x * s.node.numbers[0], s.x); }}},
        {"sigmoid", {18, [](const Site& s) { return s.math.times_sigmoid(1, s.x); }}},
        {"silu", {18, [](const Site& s) { return s.math.times_sigmoid(s.x, s.x); }}},
        {"hard_sigmoid",
         {3,
          [](const Site& s) {
            return clamp(multiply_add(s.x, s.node.numbers[0], s.node.numbers[1]), 0, 1);
          }}},
        {"hard_swish",
         {4, [](const Site& s) { return s.x * clamp(multiply_add(s.x, 1.0 / 6, 0.5), 0, 1); }}},
        {"gelu",
         {24,
          [](const Site& s) {
            return s.node.uses_tanh ? s.math.gelu_by_tanh(s.x) : s.math.gelu(s.x);
          }}},
    };
    for (const char* op : {"sinh", "cosh", "asinh", "acosh", "atanh"}) {
      all[op] = {200, library_call};
    }
    return all;
  }();
  return kRules;
}

}  // namespace

bool is_elementwise(Node node) { return rules().contains(node.op()) || node.is("graft.look_up"); }

std::vector<Value> element_operands(Node node) {
  return node.is("graft.look_up") ? std::vector{node.input(0)} : node.inputs();
}

ElementFunction element_function(Node node, VectorMath math) {
  const Rule rule = rules().at(node.op());
  const bool keeps_bits = node.is("bitcast") || node.is("select");
  const Facts facts(node);
  const auto apply = [=](std::vector<Expr> operands) {
    if (!keeps_bits) {
      for (Expr& operand : operands) operand = promote(operand);
    }
    return cast(rule.apply({operands, facts, math}), facts.result);
  };
  const bool only_widens =
      node.is("cast") && is_integer(node.input(0).dtype()) && facts.result == DType::f32;
  return {apply, only_widens ? 1 : rule.cost};
}

bool undoes_quantize(Node node) {
  if (!node.is("dequantize") || !node.input(0).is_produced_by("quantize")) return false;
  const Node quantize = node.input(0).producer();
  return quantize.input(2) == node.input(2) && quantize.input(0).dtype() == DType::f32 &&
         node.output().dtype() == DType::f32;
}

ElementFunction round_trip_function(Node quantize) {
  const auto apply = [facts = Facts(quantize)](Operands in) {
    return saturated_steps(in_steps({in, facts, {}}), in[2]) * in[3];
  };
  return {apply, 2};
}

// With `b` itself as the NaN, LLVM would merge the two choices, and not use the one instruction.
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Expr minimum(const Expr& a, const Expr& b) {
  return is_real(b) ? select(is_nan(b), kNan, at_most(a, b)) : at_most(a, b);
}
Expr maximum(const Expr& a, const Expr& b) {
  return is_real(b) ? select(is_nan(b), kNan, at_least(a, b)) : at_least(a, b);
}

Expr wrap_index(const Expr& index, const Size& extent) {
  const Expr wide = cast(index, DType::i64);
  const Expr wrapped = select(wide < 0, wide + extent, wide);
  const Expr inside = is_inside(wrapped, extent);
  index.builder()->fail_if(!inside);
  return select(inside, wrapped, 0);
}

}  // namespace graft::kernelgen
