#include "expression/tensor.hpp"

#include <bit>
#include <cmath>
#include <set>

#include "expression/views.hpp"

namespace graft::onnx {
namespace {

// Converting a double that does not fit an integer type is undefined.
double saturate(double number, DType dtype) {
  if (!is_integer(dtype)) return number;
  if (std::isnan(number)) return 0;
  const bool is_signed = is_signed_integer(dtype);
  const double end = std::ldexp(1.0, bit_width(dtype) - (is_signed ? 1 : 0));
  return std::clamp(number, is_signed ? -end : 0, std::nextafter(end, 0.0));
}

// One axis of one operand, counted from the end.
struct Slot {
  Tensor* tensor;
  int64_t axis;
};

// Gives the axes one extent. Numbers that differ are left for the op to refuse.
void unify(std::vector<Slot> slots, bool broadcasts) {
  const auto extent_of = [](const Slot& slot) { return slot.tensor->extent(slot.axis); };
  std::erase_if(slots, [&](const Slot& slot) {
    return !*slot.tensor || slot.tensor->rank() < -slot.axis ||
           (broadcasts && extent_of(slot) == 1);
  });
  if (slots.empty()) return;
  Builder& builder = slots[0].tensor->builder();
  Extent common = extent_of(slots[0]);
  for (const Slot& slot : slots) {
    if (extent_of(slot) != common)
      common =
          broadcasts ? builder.common(common, extent_of(slot)) : simpler(common, extent_of(slot));
  }
  for (const Slot& slot : slots) {
    if (extent_of(slot).is_number() || extent_of(slot) == common) continue;
    const Shape shape = with_extent(slot.tensor->shape(), slot.axis, common);
    *slot.tensor = broadcasts ? stretch(*slot.tensor, shape) : conform(*slot.tensor, shape);
  }
}

Tensors reconcile(std::string_view op, Tensors operands, const Attributes& attributes) {
  static const std::set<std::string_view> kElementwise{
      "add",  "sub",        "mul",    "div",        "rem",        "pow",         "min",
      "max",  "and",        "or",     "xor",        "shift_left", "shift_right", "equal",
      "less", "less_equal", "select", "layer_norm", "rms_norm"};
  if (operands.size() < 2 || !operands[0] || !operands[1]) return operands;
  const auto across = [&](int64_t axis, size_t count) {
    std::vector<Slot> slots;
    for (Tensor& operand : std::span(operands).first(count)) slots.push_back({&operand, axis});
    return slots;
  };
  int64_t rank = 0;
  for (const Tensor operand : operands) rank = std::max(rank, operand ? operand.rank() : 0);

  if (kElementwise.contains(op)) {
    for (int64_t axis = -rank; axis < 0; ++axis) unify(across(axis, operands.size()), true);
  } else if (op == "concat") {
    const int64_t joined = *static_cast<const int64_t*>(attributes.front().to_c().data) - rank;
    for (int64_t axis = -rank; axis < 0; ++axis) {
      if (axis != joined) unify(across(axis, operands.size()), false);
    }
  } else if (op == "matmul") {
    unify({{&operands[0], -1}, {&operands[1], -2}}, false);
    for (int64_t axis = -rank; axis < -2; ++axis) unify(across(axis, 2), true);
  } else if (op == "attention" && operands.size() == 4) {
    for (int64_t axis = -rank; axis < -2; ++axis) unify(across(axis, 3), false);
    unify({{&operands[1], -2}, {&operands[2], -2}}, false);
    if (Tensor& mask = operands[3]; mask && mask.rank() <= rank) {
      const Shape scores = with_extent(operands[0].shape(), -1, operands[1].extent(-2));
      for (int64_t axis = -mask.rank(); axis < 0; ++axis) {
        if (mask.extent(axis) != 1)
          mask = stretch(mask, with_extent(mask.shape(), axis, scores[scores.size() + axis]));
      }
    }
  }
  return operands;
}

}  // namespace

Tensor Builder::add(std::string_view op, const Tensors& inputs, const Attributes& attributes) {
  const Tensors operands = is_open_ ? reconcile(op, inputs, attributes) : inputs;
  return {graph_.add(op, {operands.begin(), operands.end()}, attributes), *this};
}

Tensor Builder::fold(Tensor tensor) try {
  return !tensor || tensor.is_constant() ? tensor : evaluate(tensor);
} catch (const Error& error) {
  if (error.code() != GRAFT_UNSUPPORTED) throw;
  return tensor;
}

Tensor Builder::constant(DType dtype, const Dims& dims, const std::vector<double>& numbers) {
  std::vector<double> fitting = numbers;
  for (double& number : fitting) number = saturate(number, dtype);
  return {graph_.constant(dtype, dims, fitting), *this};
}

Tensor Builder::scalar(DType dtype, double number) {
  Tensor& known = scalars_[{dtype, std::bit_cast<uint64_t>(number)}];
  if (!known) known = constant(dtype, {}, {number});
  return known;
}

Tensor Builder::full(DType dtype, const Shape& shape, double number) {
  return broadcast(scalar(dtype, number), shape);
}

Tensor Builder::integers(const Dims& dims, const Dims& numbers) {
  return {graph_.constant(DType::i64, dims, numbers), *this};
}

Tensor Builder::iota(Extent count) { return add("iota", {}, {{"shape", Shape{count}}}); }

Tensor Builder::number(const Integer& integer) {
  if (integer.is_number()) return integers({}, {integer.number()});
  if (integer.bounds().min < 0)
    return number(Integer::max(integer, 0)) - number(Integer::max(integer * -1, 0));
  return add("extent", {}, {{"value", Shape{integer.extent()}}});
}

Tensor Builder::list(const Integers& integers) {
  if (std::ranges::all_of(integers, &Integer::is_number)) {
    Dims numbers;
    for (const Integer& integer : integers) numbers.push_back(integer.number());
    return this->integers(numbers);
  }
  Tensors elements;
  for (const Integer& integer : integers) elements.push_back(number(integer));
  return stack(elements, 0);
}

void Builder::require_equal(Extent a, Extent b, std::string_view reason) {
  if (a == b) return;
  require(!a.is_number() || !b.is_number(), reason, ": ", a, " is not ", b);
  broadcasts.note_equal(a, b);
  graph_.require(a, GRAFT_RELATION_EQUAL, b, concat(subject_, ": ", reason));
}

void Builder::require_at_most(Extent a, Extent b, std::string_view reason) {
  if (a.bounds().max <= b.bounds().min) return;
  require(!a.is_number() || !b.is_number(), reason, ": ", a, " is more than ", b);
  graph_.require(a, GRAFT_RELATION_AT_MOST, b, concat(subject_, ": ", reason));
}

Extent Builder::measure(Tensor count, std::string_view stem, Bounds bounds) {
  if (bounds.min == bounds.max && bounds.max == 0) return 0;
  if (const Tensor known = fold(count); known.is_constant()) return known.to_vector<int64_t>()[0];
  is_open_ = true;
  return graph_.measure(count, stem, bounds);
}

Extent Builder::abbreviate(Extent extent) {
  if (extent.is_number() || extent.is_symbol()) return extent;
  const auto [entry, is_new] = local.abbreviations.try_emplace(extent.handle());
  if (!is_new) return entry->second;
  entry->second = graph_.measure(number(extent), "sum", Integer(extent).bounds());
  note_bound(entry->second, extent);
  return entry->second;
}

void Builder::note_bound(Extent measured, Extent most) {
  if (notes_bounds && measured.is_symbol())
    graph_.require(measured, GRAFT_RELATION_AT_MOST, most, "a count is too large");
}

void Builder::plan_table(int64_t rows, int64_t columns) {
  if (columns > 0 && rows > local.table_entries_left / columns) {
    throw unsupported("a table of ", rows, " by ", columns, " takes the model past the limit of ",
                      kMaxTableEntries, " entries");
  }
  local.table_entries_left -= rows * columns;
}

Tensor Operand::beside(const Operand& other) const {
  if (tensor_) return tensor_;
  const DType dtype = other.tensor_.dtype();
  return other.tensor_.builder().scalar(dtype, number_);
}

Tensor unary(std::string_view op, Tensor x, const Attributes& attributes) {
  return x.builder().add(op, {x}, attributes);
}

Tensor binary(std::string_view op, Operand a, Operand b) {
  const Tensor left = a.beside(b);
  return left.builder().add(op, {left, b.beside(a)});
}

Tensor operator+(Operand a, Operand b) { return binary("add", a, b); }
Tensor operator-(Operand a, Operand b) { return binary("sub", a, b); }
Tensor operator*(Operand a, Operand b) { return binary("mul", a, b); }
Tensor operator/(Operand a, Operand b) { return binary("div", a, b); }
Tensor operator<(Operand a, Operand b) { return binary("less", a, b); }
Tensor operator<=(Operand a, Operand b) { return binary("less_equal", a, b); }
Tensor operator>(Operand a, Operand b) { return b < a; }
Tensor operator>=(Operand a, Operand b) { return b <= a; }
Tensor operator&(Operand a, Operand b) { return binary("and", a, b); }
Tensor operator|(Operand a, Operand b) { return binary("or", a, b); }
Tensor operator-(Tensor x) { return unary("neg", x); }
Tensor operator~(Tensor x) { return unary("not", x); }

Tensor equal(Operand a, Operand b) { return binary("equal", a, b); }
Tensor minimum(Operand a, Operand b) { return binary("min", a, b); }
Tensor maximum(Operand a, Operand b) { return binary("max", a, b); }
Tensor pow(Operand base, Operand exponent) { return binary("pow", base, exponent); }
Tensor clamp(Tensor x, Operand low, Operand high) { return minimum(maximum(x, low), high); }

Tensor select(Tensor condition, Operand a, Operand b) {
  return condition.builder().add("select", {condition, a.beside(b), b.beside(a)});
}

Tensor abs(Tensor x) { return unary("abs", x); }
Tensor exp(Tensor x) { return unary("exp", x); }
Tensor log(Tensor x) { return unary("log", x); }
Tensor sqrt(Tensor x) { return unary("sqrt", x); }
Tensor tanh(Tensor x) { return unary("tanh", x); }
Tensor floor(Tensor x) { return unary("floor", x); }
Tensor ceil(Tensor x) { return unary("ceil", x); }
Tensor round(Tensor x) { return unary("round", x); }
Tensor sigmoid(Tensor x) { return unary("sigmoid", x); }
// log(1 + exp(x)), in a form that cannot overflow.
Tensor softplus(Tensor x) { return maximum(x, 0) + unary("log1p", exp(-abs(x))); }
Tensor is_nan(Tensor x) { return ~equal(x, x); }
Tensor is_infinite(Tensor x) { return equal(abs(x), INFINITY); }

Tensor cast(Tensor x, DType to) {
  return !x || x.dtype() == to ? x : unary("cast", x, {{"to", to}});
}

Tensor widen(Tensor x) { return x && is_narrow_float(x.dtype()) ? cast(x, DType::f32) : x; }

Tensor reduce(std::string_view kind, Tensor x, const Dims& axes) {
  if (axes.empty()) return x;
  Dims ascending = normalize_axes(axes, x.rank());
  std::ranges::sort(ascending);
  return unary("reduce", x, {{"kind", kind}, {"axes", ascending}});
}

Tensor position_of_extreme(Tensor x, int64_t axis, bool largest) {
  const Tensor best =
      unary("top_k", x, {{"axis", normalize_axis(axis, x.rank())}, {"k", 1}, {"largest", largest}});
  return {best.producer().output(1), x.builder()};
}

Tensor running_sum(Tensor x, int64_t axis) {
  return unary("scan", x, {{"kind", "sum"}, {"axis", normalize_axis(axis, x.rank())}});
}

Tensor softmax(Tensor x, int64_t axis) {
  return unary("softmax", x, {{"axis", normalize_axis(axis, x.rank())}});
}

Tensor matmul(Tensor a, Tensor b, Tensor bias) { return a.builder().add("matmul", {a, b, bias}); }

void require_rank(Tensor x, int64_t rank, std::string_view what) {
  require(x.rank() == rank, what, " has the shape ", x.shape(), ", and needs rank ", rank);
}

Tensor with_shape(Tensor x, const Shape& shape, std::string_view what) {
  if (!x) return x;
  const auto may_agree = [](Extent a, Extent b) { return a == b || !is_static({a, b}); };
  require(std::ranges::equal(x.shape(), shape, may_agree), what, " has the shape ", x.shape(),
          ", and needs ", shape);
  return conform(x, shape);
}

}  // namespace graft::onnx
