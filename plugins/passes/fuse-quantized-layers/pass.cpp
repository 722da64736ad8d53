// Takes the sums of dequantised values over the integers, and scales them afterwards. They are then
// exact in any order, and so the same on every processor.
#include <cmath>

#include "graft/pass.hpp"
#include "support/bytes.hpp"
#include "support/values.hpp"

namespace graft::passes {
namespace {

constexpr double kMostSteps = 255;  // Between two bytes.

// Its products with another such, and with a sum, stay far inside the range of f32.
bool is_moderate(Value scale) {
  if (scale.dtype() == DType::f64) return false;
  return !scale.is_constant() || std::ranges::all_of(scale.to_vector<double>(), [](double number) {
    return number == 0 || (std::abs(number) > 1e-18 && std::abs(number) < 1e9);
  });
}

Value centred(Graph& graph, Node dequantize, DType to) {
  const Value wide = graph.add("cast", {dequantize.input(0)}, {{"to", to}});
  const Value zero = dequantize.input(2);
  return uniform_value(zero) == 0 ? wide : graph.add("sub", {wide, converted(graph, zero, to)});
}

class Layer {
 public:
  Layer(Graph& graph, Node node) : graph_(graph), node_(node) {}

  void fuse() const {
    for (const size_t side : {0, 1}) {
      const Node source = dequantize_of(node_.input(side));
      if (!source || !is_moderate(source.input(1)) ||
          !is_even_in_sums(node_, side, source.input(1)) ||
          !is_even_in_sums(node_, side, source.input(2)))
        return;
    }
    const Value unit = add_folded(graph_, "mul", {scale(0), scale(1)});
    const Value whole_bias = in_units(node_.input(2), unit);
    const Value sums = sums_with(whole_bias);
    const Value bias =
        whole_bias || !node_.input(2) ? Value() : along_channels(as_f64(node_.input(2)));
    if (!unit.is_constant() || !requantize(sums, unit, bias))
      graph_.replace(node_.output(),
                     converted(graph_, scaled(sums, unit, bias), node_.output().dtype()));
  }

 private:
  Node operand(size_t side) const { return node_.input(side).producer(); }

  // Constants are combined in f64 and round once. What a run computes stays in f32.
  Value as_f64(Value x) const {
    const bool are_known = operand(0).input(1).is_constant() && operand(1).input(1).is_constant();
    return converted(graph_, x, are_known && x.is_constant() ? DType::f64 : DType::f32);
  }

  Value along_channels(Value vector) const {
    if (node_.is("matmul")) return vector;
    Shape shape(node_.output().rank() - 1, 1);
    shape[0] = product(vector.shape(), 0, vector.rank());
    return add_folded(graph_, "reshape", {vector}, {{"shape", shape}});
  }

  Value scale(size_t side) const { return along_channels(as_f64(operand(side).input(1))); }

  // What i32 holds beside the largest sum.
  double room_for_bias() const {
    const Shape weights = node_.input(1).shape();
    const Extent depth = node_.is("matmul") ? weights.end()[-2] : stride_of(weights, 0);
    return INT32_MAX - (static_cast<double>(depth.bounds().max) * kMostSteps * kMostSteps);
  }

  // Where i32 cannot be had or could overflow. Whole numbers add up exactly in f32 as far as 2^24.
  bool sums_in_floats() const { return node_.is("conv_transpose") || room_for_bias() < 0; }

  // A quantiser makes the bias a whole number of the sums' units. False for any other.
  Value in_units(Value bias, Value unit) const {
    if (!bias || !bias.is_constant() || !unit.is_constant() || sums_in_floats()) return {};
    const bool is_for_each_column =
        unit.element_count() == bias.element_count() &&
        (is_single(unit) || node_.is("conv") || unit.dim(-1) == bias.element_count());
    if (!is_single(unit) && !is_for_each_column) return {};
    const std::vector<double> units = unit.to_vector<double>();
    std::vector<double> steps = bias.to_vector<double>();
    for (size_t i = 0; i < steps.size(); ++i) {
      const double exact = steps[i] / units[i % units.size()];
      steps[i] = std::nearbyint(exact);
      const bool is_whole = std::abs(exact - steps[i]) <= 0x1p-22 * std::abs(exact);
      if (!is_whole || std::abs(steps[i]) > room_for_bias()) return {};
    }
    return graph_.constant(DType::i32, bias.dims(), steps);
  }

  Value sums_with(Value bias) const {
    if (sums_in_floats()) {
      Value weights = centred(graph_, operand(1), DType::f32);
      if (is_fixed_view(operand(1).input(0)) && operand(1).input(2).is_constant()) {
        const Node widening = weights.producer();
        weights = graph_.evaluate(weights);
        graph_.discard(widening);
      }
      return graph_.add(node_.op(), {centred(graph_, operand(0), DType::f32), weights},
                        node_.attributes());
    }
    const Value sums = graph_.add(
        node_.op(),
        {centred(graph_, operand(0), DType::i32), centred(graph_, operand(1), DType::i32), bias},
        node_.attributes());
    return converted(graph_, sums, DType::f32);
  }

  Value scaled(Value sums, Value unit, Value bias) const {
    const Value result = graph_.add("mul", {sums, converted(graph_, unit, DType::f32)});
    return bias ? graph_.add("add", {result, converted(graph_, bias, DType::f32)}) : result;
  }

  // One multiplication brings the sums to the steps of a quantize that follows.
  bool requantize(Value sums, Value unit, Value bias) const {
    const Node next = node_.output().sole_user();
    const Node clamp = next.is("relu") || next.is("clip") ? next : Node();
    const Value real = clamp ? clamp.output() : node_.output();
    const Node quantize = real.sole_user();
    if (!quantize.is("quantize") || quantize.input(0) != real || real.dtype() != DType::f32 ||
        (bias && !bias.is_constant()) || !is_moderate(quantize.input(1)))
      return false;
    const double step = uniform_value(quantize.input(1)).value_or(0);
    if (step <= 0) return false;
    const auto in_steps = [&](Value x) {
      return x ? add_folded(graph_, "div", {x, graph_.scalar(DType::f64, step)}) : x;
    };
    Value steps = scaled(sums, in_steps(unit), in_steps(bias));
    if (clamp.is("relu")) steps = graph_.add("relu", {steps});
    if (clamp.is("clip")) {
      const auto bound = [&](const char* name) -> double {
        return static_cast<float>(clamp.get_float(name)) / static_cast<float>(step);
      };
      steps = graph_.add("clip", {steps}, {{"min", bound("min")}, {"max", bound("max")}});
    }
    graph_.replace(quantize.output(), graph_.add("quantize", {steps, graph_.scalar(DType::f32, 1),
                                                              quantize.input(2)}));
    return true;
  }

  Graph& graph_;
  Node node_;
};

void fuse_average(Graph& graph, Node node) {
  const Node source = dequantize_of(node.input(0));
  const std::string kind = node.get_string("kind");
  if (!source || (kind != "sum" && kind != "mean" && kind != "average") ||
      node.output().dtype() != DType::f32 || !is_single(source.input(1)) ||
      !is_moderate(source.input(1)))
    return;
  Value total;
  if (node.is("pool")) {
    if (static_cast<double>(element_count(node.get_ints("window"))) * kMostSteps > 0x1p24) return;
    total = graph.add("pool", {centred(graph, source, DType::f32)}, node.attributes());
  } else {
    Extent count = 1;
    for (const int64_t axis : node.get_ints("axes")) count = count * node.input(0).extent(axis);
    const bool is_long = static_cast<double>(count.bounds().max) * kMostSteps > INT32_MAX;
    total = graph.add("reduce", {centred(graph, source, is_long ? DType::i64 : DType::i32)},
                      node.attributes({{"kind", "sum"}}));
    total = converted(graph, total, DType::f32);
    if (kind == "mean") {
      const Value cells = count.is_number() ? graph.scalar(DType::i64, count.number())
                                            : graph.add("extent", {}, {{"value", Shape{count}}});
      total = graph.add("div", {total, converted(graph, cells, DType::f32)});
    }
  }
  graph.replace(node.output(), graph.add("mul", {total, source.input(1)}));
}

void fuse_quantized_layers(Graph& graph, const Context& /*context*/) {
  for (const Node node : graph.nodes()) {
    if (node.is("reduce") || node.is("pool")) {
      fuse_average(graph, node);
    } else if (node.is("conv") || node.is("conv_transpose") || node.is("matmul")) {
      Layer(graph, node).fuse();
    }
  }
}

}  // namespace
}  // namespace graft::passes

GRAFT_PLUGIN(R"({
  "name": "fuse-quantized-layers", "version": "0.1.0", "abi": [1, 1], "op_set": 1,
  "symbolic_extents": true,
  "description": "Sums in integers where a layer's operands are dequantised bytes",
  "provides": [{"kind": "pass", "name": "fuse-quantized-layers",
                "phase": "optimize", "level": 3,
                "after": ["narrow-activations", "recognize-attention", "recognize-norms",
                          "fold-scale-axis"]}]
})",
             graft::pass<graft::passes::fuse_quantized_layers>("fuse-quantized-layers"))
