#include <algorithm>
#include <cmath>

#include "samples/motifs.hpp"

namespace graft::samples {
namespace {

bool is_number(const Value& x) { return x.dtype != DType::boolean; }
DType any_dtype(Builder& g) { return kDTypeNames[g.integer(0, kDTypeNames.size() - 1)].first; }

int64_t any_axis(Builder& g, const Value& x) {
  require(x.rank() > 0);
  return g.integer(0, x.rank() - 1);
}

Value at_least(Builder& g, const Value& x, double least) {
  return g.add("add", {g.add("abs", {x}), g.scalar(x.dtype, least)});
}

// A second operand for an elementwise op on `x`.
Value partner(Builder& g, const Value& x) {
  if (g.chance(0.4)) return g.chance(0.1) ? x : g.sibling(x);
  Dims dims = narrowed(g, x.dims);
  // Where `x` has an extent of 1, it can be the one that is repeated.
  for (size_t back = 1; back <= dims.size(); ++back) {
    if (x.dims[x.dims.size() - back] == 1 && g.chance(0.2))
      dims[dims.size() - back] = g.integer(0, 5);
  }
  // Small integers reach the rules for 0 and -1, and shifts within the width.
  if (is_integer(x.dtype) && g.chance(0.5))
    return g.parameter(g.tensor(x.dtype, dims, is_signed_integer(x.dtype) ? -3 : 0, 9));
  return g.parameter(g.tensor(x.dtype, dims));
}

Value unary(Builder& g, const Value& x) {
  if (!is_number(x)) return g.add("not", {x});
  if (!is_float(x.dtype)) return g.add(g.pick({"neg", "abs", "not", "relu"}), {x});
  switch (g.integer(0, 5)) {
    case 0: return g.add(g.pick({"log", "log1p", "sqrt", "acosh"}), {at_least(g, x, 1.25)});
    case 1: {
      const Value inside = g.add("clip", {x}, "min = -0.75, max = 0.75");
      return g.add(g.pick({"asin", "acos", "atanh", "tan"}), {inside});
    }
    case 2: return g.add(g.pick({"floor", "ceil", "round"}), {g.exact_like(x)});
    default:
      return g.add(g.pick({"neg", "abs", "exp", "expm1", "erf", "tanh", "sin", "cos", "atan",
                           "sinh", "cosh", "asinh"}),
                   {x});
  }
}

Value binary(Builder& g, const Value& x) {
  const Value y = partner(g, x);
  if (!is_number(x)) return commuted(g, g.pick({"and", "or", "xor"}), x, y);
  if (is_unsigned_integer(x.dtype) && g.chance(0.25))
    return g.add(g.pick({"shift_left", "shift_right"}), {x, y});
  if (is_integer(x.dtype)) {
    return commuted(
        g, g.pick({"add", "sub", "mul", "div", "rem", "pow", "min", "max", "and", "or", "xor"}), x,
        y);
  }
  switch (g.integer(0, 9)) {
    case 0: return g.add("div", {x, at_least(g, y, 0.5)});
    case 1: return g.add("pow", {at_least(g, x, 0.5), y});
    case 2: return g.add("rem", {g.exact_like(x), g.exact_like(y)});
    default: return commuted(g, g.pick({"add", "add", "sub", "mul", "mul", "min", "max"}), x, y);
  }
}

// What algebraic rewrites look for.
Value with_special_constant(Builder& g, const Value& x) {
  require(is_number(x));
  const std::string op = g.pick({"add", "sub", "mul", "div", "pow", "min", "max"});
  const double number = is_float(x.dtype) ? g.pick({0.0, 1.0, 1.0, -1.0, 2.0, 0.5, 3.0})
                                          : g.pick({0.0, 1.0, 2.0, 7.0});
  const Dims dims = g.chance(0.7) ? Dims{} : narrowed(g, x.dims);
  const Value special =
      g.constant(Tensor::of(x.dtype, dims, std::vector(element_count(dims), number)));
  if (is_float(x.dtype) && (op == "pow" || op == "div")) {
    const bool has_pole = op == "pow" && (number < 0 || number == 0.5);
    require(op == "pow" || number != 0);
    return g.add(op, {has_pole ? at_least(g, x, 0.5) : x, special});
  }
  return commuted(g, op, x, special);
}

Value compare_and_select(Builder& g, const Value& x) {
  const Value a = g.exact_like(x);
  const Value b = g.exact_like(partner(g, a));
  Value holds = commuted(g, is_number(x) ? g.pick({"equal", "less", "less_equal"}) : "equal", a, b);
  if (g.chance(0.2)) return holds;
  const Value other = g.chance(0.5) ? g.sibling(x) : g.parameter(g.tensor(x.dtype, {}));
  return g.chance(0.5) ? g.add("select", {holds, x, other}) : g.add("select", {holds, other, x});
}

Value cast_to(Builder& g, const Value& x, DType to) {
  return g.add("cast", {is_float(to) ? x : g.exact_like(x)}, concat("to = \"", to, "\""));
}

Value cast(Builder& g, const Value& x) {
  const Value converted = cast_to(g, x, any_dtype(g));
  return g.chance(0.4) ? cast_to(g, converted, x.dtype) : converted;
}

// Computed floats are left out, since the sign of their zeros is open.
Value bitcast(Builder& g, const Value& x) {
  require(is_integer(x.dtype) || (is_float(x.dtype) && !g.definition(x).is_node()));
  DType to = any_dtype(g);
  while (to == DType::boolean || bit_width(to) != bit_width(x.dtype)) to = any_dtype(g);
  return g.add("bitcast", {x}, concat("to = \"", to, "\""));
}

Value any_reshape(Builder& g, const Value& x) {
  Dims shape = x.dims;
  for (int64_t edits = g.integer(1, 2); edits > 0; --edits) {
    const int64_t axis = g.integer(0, std::ssize(shape));
    if (axis + 1 < std::ssize(shape) && g.chance(0.5)) {
      shape[axis + 1] *= shape[axis];
      shape.erase(shape.begin() + axis);
    } else if (axis < std::ssize(shape)) {
      const int64_t part = divisor_of(g, shape[axis]);
      shape[axis] /= part;
      shape.insert(shape.begin() + axis, part);
    } else {
      shape.push_back(1);
    }
  }
  if (g.chance(0.15)) std::erase(shape, 1);
  if (g.chance(0.15)) std::ranges::reverse(shape);
  require(shape.size() <= 6);
  return reshape(g, x, shape);
}

Value any_transpose(Builder& g, const Value& x) { return transpose(g, x, g.permutation(x.rank())); }

Value broadcast(Builder& g, const Value& x) {
  Dims shape = x.dims;
  for (int64_t& extent : shape) extent = extent == 1 && g.chance(0.6) ? small_extent(g) : extent;
  if (x.rank() < 5 && g.chance(0.4)) shape.insert(shape.begin(), g.integer(1, 3));
  require(element_count(shape) < 50'000);
  return g.add("broadcast", {x}, concat("shape = ", shape));
}

Value slice(Builder& g, const Value& x) {
  Dims starts(x.rank(), 0);
  Dims steps(x.rank(), 1);
  Dims shape = x.dims;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.dims[axis] == 0 || g.chance(0.5)) continue;
    steps[axis] = g.pick({1, 1, 1, 2, 3, -1, -2});
    starts[axis] = g.integer(0, x.dims[axis] - 1);
    const int64_t room = steps[axis] > 0 ? x.dims[axis] - 1 - starts[axis] : starts[axis];
    const int64_t most = (room / std::abs(steps[axis])) + 1;
    shape[axis] = g.chance(0.5) ? most : g.integer(g.chance(0.1) ? 0 : 1, most);
  }
  return g.add("slice", {x}, concat("starts = ", starts, ", shape = ", shape, ", steps = ", steps));
}

Value pad(Builder& g, const Value& x) {
  Dims before(x.rank());
  Dims after(x.rank());
  for (Dims* side : {&before, &after}) {
    for (int64_t& count : *side) count = g.pick({0, 0, 0, 0, 1, 2});
  }
  const Value filler = g.chance(0.5) ? g.scalar(x.dtype, 0) : g.parameter(g.tensor(x.dtype, {}));
  return g.add("pad", {x, filler}, concat("before = ", before, ", after = ", after));
}

Value join(Builder& g, const Value& x) {
  const int64_t axis = any_axis(g, x);
  std::vector<Value> parts = {x};
  for (int64_t more = g.integer(0, 3); more > 0; --more) {
    Dims dims = x.dims;
    dims[axis] = g.integer(0, 5);
    const Value part =
        g.chance(0.5) ? g.pick({x, g.sibling(x)}) : g.parameter(g.tensor(x.dtype, dims));
    parts.insert(parts.begin() + g.integer(0, std::ssize(parts)), part);
  }
  return g.add("concat", parts, concat("axis = ", axis));
}

Value view_chain(Builder& g, const Value& x) {
  Value y = x;
  for (int64_t links = g.integer(2, 5); links > 0; --links)
    y = g.pick({any_reshape, any_reshape, any_transpose, any_transpose, broadcast, slice, pad})(g,
                                                                                                y);
  return y;
}

Value indices_into(Builder& g, int64_t extent, const Dims& dims) {
  require(extent > 0);
  if (dims.size() == 1 && dims[0] <= extent && g.chance(0.3))
    return g.add("iota", {}, concat("shape = ", dims));
  const auto bound = static_cast<double>(extent);
  const Tensor data = g.tensor(g.pick({DType::i32, DType::i64}), dims, -bound, bound - 1);
  const Value indices = g.chance(0.5) ? g.input(data) : g.constant(data);
  return g.chance(0.2) ? g.add("wrap_index", {indices}, concat("extent = [", extent, "]"))
                       : indices;
}

Value gather(Builder& g, const Value& x) {
  const int64_t axis = any_axis(g, x);
  Dims dims(g.integer(0, x.rank() < 5 ? 2 : 1));
  for (int64_t& extent : dims) extent = g.pick({0, 1, 2, 2, 3, 3, 5, 9});
  return g.add("gather", {x, indices_into(g, x.dims[axis], dims)}, concat("axis = ", axis));
}

Value scatter(Builder& g, const Value& x) {
  require(x.rank() > 0);
  Dims dims = x.dims;
  dims[0] = g.integer(0, 5);
  const Value indices = indices_into(g, x.dims[0], {dims[0]});
  const Value updates = g.parameter(g.tensor(x.dtype, dims));
  const char* combine = is_number(x) ? g.pick({"replace", "add", "mul", "min", "max"}) : "replace";
  return g.add("scatter", {x, indices, updates}, concat("combine = \"", combine, "\""));
}

// In one order a long product overflows, and in another it does not.
constexpr int64_t kMostFloatFactors = 16;

Value any_reduce(Builder& g, const Value& x) {
  require(is_number(x));
  Dims axes;
  int64_t count = 1;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (g.chance(0.55)) continue;
    axes.push_back(axis);
    count *= x.dims[axis];
  }
  const std::string kind =
      g.pick({"sum", "prod", "min", "max", is_float(x.dtype) ? "mean" : "sum"});
  require(kind != "prod" || !is_float(x.dtype) || count <= kMostFloatFactors);
  const Value reduced = reduce(g, x, kind, axes);
  return g.chance(0.3) ? commuted(g, "sub", x, g.tamed(reduced)) : reduced;
}

Value scan(Builder& g, const Value& x) {
  require(is_number(x));
  const int64_t axis = any_axis(g, x);
  const bool multiplies = x.dims[axis] <= kMostFloatFactors && g.chance(0.4);
  return g.add("scan", {x}, concat("kind = \"", multiplies ? "prod" : "sum", "\", axis = ", axis));
}

Value top_k(Builder& g, const Value& x) {
  require(is_number(x));
  const int64_t axis = any_axis(g, x);
  const int64_t k = std::min(x.dims[axis], g.chance(0.5) ? 1 : g.integer(0, x.dims[axis]));
  const std::string attributes =
      concat("axis = ", axis, ", k = ", k, ", largest = ", g.integer(0, 1));
  const Value exact = g.exact_like(x);
  if (g.chance(0.5)) g.add("top_k", {exact}, attributes, 1);
  return g.add("top_k", {exact}, attributes, g.chance(0.2) ? 1 : 0);
}

Value quantized(Builder& g, const Value& x) {
  require(is_float(x.dtype));
  const DType stored = g.pick({DType::i8, DType::u8, DType::i16, DType::u16});
  const Dims dims = g.chance(0.5) ? Dims{} : narrowed(g, x.dims);
  const Value scale = g.parameter(g.tensor(x.dtype, dims, 0.004, 0.02));
  const Value zero_point = g.parameter(g.tensor(stored, dims, 0, 120));
  const Value steps = g.add("quantize", {g.exact_like(x), scale, zero_point});
  return g.chance(0.2) ? steps : g.add("dequantize", {steps, scale, zero_point});
}

}  // namespace

int64_t divisor_of(Random& random, int64_t number) {
  Dims divisors = {1};
  for (int64_t candidate = 2; candidate <= number; ++candidate) {
    if (number % candidate == 0) divisors.push_back(candidate);
  }
  return divisors[random.integer(0, std::ssize(divisors) - 1)];
}

Dims narrowed(Random& random, Dims dims) {
  for (int64_t& extent : dims) extent = random.chance(0.5) ? 1 : extent;
  if (random.chance(0.5))
    dims.erase(dims.begin(), dims.begin() + random.integer(0, std::ssize(dims)));
  return dims;
}

Value reshape(Builder& g, const Value& x, const Dims& shape) {
  return g.add("reshape", {x}, concat("shape = ", shape));
}

Value transpose(Builder& g, const Value& x, const Dims& perm) {
  return g.add("transpose", {x}, concat("perm = ", perm));
}

Value reduce(Builder& g, const Value& x, std::string_view kind, const Dims& axes) {
  return g.add("reduce", {x}, concat("kind = \"", kind, "\", axes = ", axes));
}

Value commuted(Builder& g, const std::string& op, const Value& a, const Value& b) {
  return g.chance(0.5) ? g.add(op, {a, b}) : g.add(op, {b, a});
}

Value activation(Builder& g, const Value& x) {
  require(is_number(x));
  if (!is_float(x.dtype) || g.chance(0.4)) return g.add("relu", {x});
  switch (g.integer(0, 6)) {
    case 0:
      return g.add("clip", {x},
                   g.pick({"min = 0, max = 6", "min = 0, max = 0.5", "min = -0.25, max = inf",
                           "min = -inf, max = 0.75"}));
    case 1: return g.add("leaky_relu", {x}, concat("alpha = ", g.pick({0.1, 2.0, -0.5})));
    case 2: return g.add("hard_sigmoid", {x}, "alpha = 0.4, beta = 0.5");
    case 3: return g.add("gelu", {x}, g.pick({"", "approximation = \"tanh\""}));
    default: return g.add(g.pick({"sigmoid", "silu", "hard_swish", "tanh"}), {x});
  }
}

Motifs general_motifs() {
  return {{6, unary},
          {8, binary},
          {3, with_special_constant},
          {3, activation},
          {3, compare_and_select},
          {3, cast},
          {1, bitcast},
          {2, any_reshape},
          {2, any_transpose},
          {1, broadcast},
          {2, slice},
          {2, pad},
          {3, join},
          {4, view_chain},
          {3, gather},
          {2, scatter},
          {4, any_reduce},
          {2, scan},
          {2, top_k},
          {2, quantized}};
}

}  // namespace graft::samples
