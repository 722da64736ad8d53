#include "samples/builder.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "samples/compare.hpp"
#include "samples/run.hpp"

namespace graft::samples {
namespace {

// They keep a sample quick, and floats far from overflow.
constexpr int64_t kMostElements = 80'000;
constexpr double kLargestRounded = 256;
constexpr double kLargestTame = 4;

struct Precision {
  double sum_error;  // Of the arithmetic inside an op, relative to the result's scale.
  double rounding;   // Of storing an element, relative to it.
  double tolerance;
};

Precision precision_of(DType dtype) {
  switch (dtype) {
    case DType::bf16: return {1e-6, 0x1p-7, 1e-1};
    case DType::f16: return {1e-6, 0x1p-10, 2e-2};
    case DType::f32: return {1e-6, 0, 1e-4};
    default: return {1e-13, 0, 1e-11};
  }
}

bool is_discontinuous(const Definition& node) {
  static const std::set<std::string> kOps = {"floor", "ceil", "round", "rem", "top_k", "bitcast"};
  return kOps.contains(node.op) || !is_float(node.data.dtype);
}

// Whether two right backends can differ on this node, given the same operands.
bool leaves_rounding_open(const Definition& node) {
  static const std::set<std::string> kExactOps = {
      "neg",    "abs",    "min",     "max",       "select",    "relu",  "clip", "cast",
      "concat", "gather", "reshape", "transpose", "broadcast", "slice", "pad"};
  const auto has = [&](const char* word) {
    return node.attributes.find(word) != std::string::npos;
  };
  const bool only_picks = has("\"min\"") || has("\"max\"") || has("\"replace\"");
  return !is_discontinuous(node) && !kExactOps.contains(node.op) && !only_picks;
}

Tensor evaluate(Definition node, const Tensors& operands) {
  Sample single;
  for (size_t i = 0; i < operands.size(); ++i) {
    single.values.push_back({.op = "input", .data = operands[i]});
    node.operands[i] = i;
  }
  single.values.push_back(std::move(node));
  single.outputs = {operands.size()};
  return run_on_reference(single.text(), operands).front();
}

bool is_finite(const Tensor& data) {
  return std::ranges::all_of(data.numbers(), [](double number) { return std::isfinite(number); });
}

}  // namespace

Value Builder::weights(DType dtype, const Dims& dims, int64_t depth) {
  require(element_count(dims) <= kMostElements);
  if (!is_float(dtype)) return parameter(tensor(dtype, dims));
  const double bound = std::sqrt(3.0 / static_cast<double>(std::max<int64_t>(depth, 1)));
  return parameter(tensor(dtype, dims, -bound, bound));
}

Value Builder::add(const std::string& op, const std::vector<Value>& operands,
                   const std::string& attributes, size_t result) {
  Definition node{.op = op, .attributes = attributes, .result = result};
  Tensors clean_operands;
  Tensors noisy_operands;
  for (const Value& operand : operands) {
    node.operands.push_back(operand.id);
    node.tolerance = std::max(node.tolerance, definition(operand).tolerance);
    clean_operands.push_back(definition(operand).data);
    noisy_operands.push_back(noisy_[operand.id]);
  }
  node.data = evaluate(node, clean_operands);
  require(node.data.size() <= kMostElements);

  const bool has_noisy_operand = node.tolerance > 0;
  require(!has_noisy_operand || !is_discontinuous(node));
  Tensor noisy = has_noisy_operand ? evaluate(node, noisy_operands) : node.data;
  if (leaves_rounding_open(node) || (has_noisy_operand && op == "cast")) {
    require(node.data.scale() <= kLargestRounded);
    node.tolerance = std::max(node.tolerance, precision_of(node.data.dtype).tolerance);
    add_rounding_noise(noisy);
  }
  const double most_drift = node.tolerance / 4 * std::max(1.0, node.data.scale());
  require(!difference(noisy, node.data, {.absolute = most_drift}));

  values_.push_back(std::move(node));
  noisy_.push_back(std::move(noisy));
  return value(values_.size() - 1);
}

Value Builder::sibling(const Value& x) {
  for (size_t id = values_.size(); id-- > 0;) {
    const Tensor& data = values_[id].data;
    if (id == x.id || data.dtype != x.dtype || data.dims != x.dims || chance(0.5)) continue;
    if (!is_float(x.dtype) || (is_finite(data) && data.scale() <= kLargestTame)) return value(id);
  }
  return input(tensor(x.dtype, x.dims));
}

Value Builder::exact_like(const Value& x) {
  return definition(x).tolerance == 0 ? x : input(tensor(x.dtype, x.dims, -3, 3));
}

Value Builder::tamed(const Value& x) {
  if (!is_float(x.dtype)) return x;
  require(is_finite(definition(x).data));
  const double scale = definition(x).data.scale();
  require(scale < 0x1p70);
  return scale <= kLargestTame ? x : add("mul", {x, scalar(x.dtype, 2 / scale)});
}

Value Builder::value(size_t id) const {
  return {id, values_[id].data.dtype, values_[id].data.dims};
}

void Builder::truncate(size_t count) {
  values_.resize(count);
  noisy_.resize(count);
}

Value Builder::declare(const std::string& kind, Tensor data) {
  noisy_.push_back(data);
  values_.push_back({.op = kind, .data = std::move(data)});
  return value(values_.size() - 1);
}

void Builder::add_rounding_noise(Tensor& data) {
  const Precision precision = precision_of(data.dtype);
  const double sum_error = precision.sum_error * std::max(1.0, data.scale());
  for (int64_t i = 0, size = data.size(); i < size; ++i) {
    const double number = data.at(i);
    if (!std::isfinite(number)) continue;
    const double error = sum_error + (precision.rounding * std::abs(number));
    data.set(i, chance(0.5) ? number + error : number - error);
  }
}

}  // namespace graft::samples
