// Lets views, max pools, pads and concats between quantised layers work on the bytes themselves.
// Every result stays as it is.
#include <cmath>
#include <unordered_map>

#include "graft/pass.hpp"
#include "support/bytes.hpp"
#include "support/values.hpp"

namespace graft::passes {
namespace {

// With such a scale, dequantising keeps the order of bytes, and quantising gives them back.
bool is_ordinary_scale(Value scale) {
  const double number = uniform_value(scale).value_or(0);
  return scale.dtype() == DType::f32 && number > 1e-30 && number < 1e30;
}

// A window that meets only padding gives -inf, which no byte stands for.
bool is_max_of_real_cells(Node node) {
  if (!node.is("pool") || node.get_string("kind") != "max") return false;
  const Dims window = node.get_ints("window");
  const Dims dilations = node.get_ints("dilations");
  const Dims before = node.get_ints("pads_before");
  const Dims after = node.get_ints("pads_after");
  for (size_t i = 0; i < window.size(); ++i) {
    const int64_t pad = std::max(before[i], after[i]);
    if (pad >= window[i] || (pad > 0 && dilations[i] > 1)) return false;
  }
  return true;
}

bool only_picks(Node node) {
  return node.is("reshape") || node.is("transpose") || node.is("slice") || node.is("gather");
}

Value with_first_input(Graph& graph, Node node, Value input) {
  std::vector<Value> inputs = node.inputs();
  inputs[0] = input;
  return graph.add(node.op(), inputs, node.attributes());
}

Value as_scalar(Graph& graph, Value x) {
  return x.rank() == 0 ? x : add_folded(graph, "reshape", {x}, {{"shape", Shape()}});
}

bool has_single_parameters(Node node) {
  return is_single(node.input(1)) && is_single(node.input(2));
}

// A quantize or dequantize like `node`, whose parameters are single, on any other shape.
Value applied_to(Graph& graph, Node node, Value x) {
  return graph.add(node.op(),
                   {x, as_scalar(graph, node.input(1)), as_scalar(graph, node.input(2))});
}

Value sink_dequantize(Graph& graph, Node node) {
  const Node source = node.input_count() > 0 ? dequantize_of(node.input(0)) : Node();
  if (!source) return {};
  const Value bytes = source.input(0);
  if (has_single_parameters(source)) {
    const bool is_ordinary = is_ordinary_scale(source.input(1));
    if (only_picks(node) || (is_ordinary && is_max_of_real_cells(node)))
      return applied_to(graph, source, with_first_input(graph, node, bytes));
    if (!node.is("pad") || !is_ordinary) return {};
    if (const double fill = uniform_value(node.input(1)).value_or(1);
        fill != 0 || std::signbit(fill))
      return {};
    return applied_to(
        graph, source,
        graph.add("pad", {bytes, as_scalar(graph, source.input(2))}, node.attributes()));
  }
  if (!node.is("transpose")) return {};
  const Dims perm = node.get_ints("perm");
  return graph.add("dequantize", {with_first_input(graph, node, bytes),
                                  transposed_parameter(graph, source.input(1), perm),
                                  transposed_parameter(graph, source.input(2), perm)});
}

// The bytes that `x` was dequantised from, if `quantize` gives those again.
Value round_trip(Node quantize, Value x) {
  const Node source = dequantize_of(x);
  if (!source || source.input(0).dtype() != quantize.output().dtype() ||
      !is_ordinary_scale(source.input(1)))
    return {};
  const auto agree = [&](size_t index) {
    const std::optional<double> number = uniform_value(source.input(index));
    return number && number == uniform_value(quantize.input(index));
  };
  return agree(1) && agree(2) ? source.input(0) : Value();
}

Value hoist_quantize(Graph& graph, Node quantize) {
  if (!quantize.is("quantize")) return {};
  const Value x = quantize.input(0);
  if (const Value bytes = round_trip(quantize, x)) return bytes;
  const Node join = x.producer();
  if (!(join.is("concat") || join.is("pad")) || !x.sole_user() || !has_single_parameters(quantize))
    return {};
  std::vector<Value> parts = join.inputs();
  for (Value& part : parts) {
    const Value bytes = round_trip(quantize, part);
    part = bytes ? bytes : applied_to(graph, quantize, part);
  }
  return graph.add(join.op(), parts, join.attributes());
}

// Processors multiply unsigned activations. So signed ones are flipped where they are made, which
// costs one instruction there, and are flipped back only for who needs them so.
void make_unsigned(Graph& graph) {
  std::unordered_map<Value, Value> twins;
  const auto twin_of = [&](Value x) {
    if (!twins.contains(x)) twins[x] = flipped(graph, x);
    return twins[x];
  };
  for (const Node node : graph.nodes()) {
    const Value result = node.output();
    std::vector<Value> inputs = node.inputs();
    if (node.is("dequantize") && inputs[0].dtype() == DType::i8 && !is_fixed_view(inputs[0])) {
      graph.replace(result, graph.add("dequantize",
                                      {twin_of(inputs[0]), inputs[1], flipped(graph, inputs[2])}));
      continue;
    }
    const bool keeps_all = node.is("concat") || node.is("pad");
    if (result.dtype() != DType::i8 ||
        !(keeps_all || only_picks(node) || is_max_of_real_cells(node)))
      continue;
    const std::span moved(inputs.data(), keeps_all ? inputs.size() : 1);
    const auto is_made_here = [](Value x) { return x.is_produced_by("quantize") || unflipped(x); };
    if (!std::ranges::any_of(moved, is_made_here)) continue;
    for (Value& input : moved) input = twin_of(input);
    graph.replace(result, flipped(graph, graph.add(node.op(), inputs, node.attributes())));
  }
}

void narrow_activations(Graph& graph, const Context& /*context*/) {
  for (const Node node : graph.nodes()) {
    Value narrower = sink_dequantize(graph, node);
    if (!narrower) narrower = hoist_quantize(graph, node);
    if (narrower) graph.replace(node.output(), narrower);
  }
  make_unsigned(graph);
}

}  // namespace
}  // namespace graft::passes

GRAFT_PLUGIN(R"({
  "name": "narrow-activations", "version": "0.1.0", "abi": [1, 1], "op_set": 1,
  "symbolic_extents": true,
  "description": "Keeps quantised tensors in 8 bits through views, max pools, pads and concats",
  "provides": [{"kind": "pass", "name": "narrow-activations",
                "phase": "optimize", "level": 1}]
})",
             graft::pass<graft::passes::narrow_activations>("narrow-activations"))
