#include "graph/expand.hpp"

#include <map>
#include <numbers>
#include <numeric>

#include "graft/cxx/attribute.hpp"
#include "graph/derive.hpp"
#include "graph/schema.hpp"

namespace graft::host {
namespace {

class Builder;

// A value with arithmetic, so that an expansion reads like its formula.
struct Term {
  Builder* builder;
  graft_value id;
};

class Builder {
 public:
  Builder(Graph& graph, graft_node composite) : graph_(graph), composite_(graph.node(composite)) {}

  const Operation& op() const { return *composite_.operation; }
  const std::vector<graft_node>& made() const { return made_; }
  ExtentTable& extents() const { return graph_.extents(); }
  size_t input_count() const { return composite_.inputs.size(); }
  Type type(Term x) const { return graph_.type(x.id); }

  Term stored_input(size_t index) { return {this, composite_.inputs[index]}; }
  // A composite rounds once, so 16-bit floats are widened for the steps in between.
  Term input(size_t index) {
    const Term x = stored_input(index);
    const DType dtype = type(x).dtype;
    return dtype == DType::f16 || dtype == DType::bf16 ? cast(x, DType::f32) : x;
  }

  Term add(std::string_view op, std::initializer_list<Term> operands,
           const Attributes& attributes = {}) {
    std::vector<graft_value> inputs;
    for (const Term operand : operands) inputs.push_back(operand.id);
    std::vector<graft_attribute> named;
    for (const Attribute& attribute : attributes) named.push_back(attribute.to_c());
    made_.push_back(graph_.add_node(op, inputs, named));
    graph_.set_provenance(made_.back(), composite_.provenance);
    return {this, graph_.node(made_.back()).outputs.front()};
  }

  Term cast(Term x, DType to) { return type(x).dtype == to ? x : add("cast", {x}, {{"to", to}}); }

  Term number_like(Term x, double number) {
    const DType dtype = type(x).dtype;
    std::byte* element = nullptr;
    Constant constant = Constant::allocate(byte_width(dtype), &element);
    store_element(dtype, element, 0, number);
    return {this, graph_.add_constant({dtype, {}}, std::move(constant))};
  }

 private:
  Graph& graph_;
  NodeData composite_;
  std::vector<graft_node> made_;
};

Term call(std::string_view op, Term x) { return x.builder->add(op, {x}); }
Term call(std::string_view op, Term a, Term b) { return a.builder->add(op, {a, b}); }
Term call(std::string_view op, Term a, double b) {
  return call(op, a, a.builder->number_like(a, b));
}

Term operator+(Term a, auto b) { return call("add", a, b); }
Term operator-(Term a, auto b) { return call("sub", a, b); }
Term operator*(Term a, auto b) { return call("mul", a, b); }
Term operator/(Term a, auto b) { return call("div", a, b); }

Term clip(Term x, double low, double high) { return call("min", call("max", x, low), high); }

Term reduce(std::string_view kind, Term x, const Dims& axes) {
  return x.builder->add("reduce", {x}, {{"kind", kind}, {"axes", axes}});
}

int64_t rank_of(Term x) { return std::ssize(x.builder->type(x).shape); }

Dims axes_from(int64_t first, Term x) {
  Dims axes(rank_of(x) - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Attribute extents_attribute(std::string_view name, const Extents& extents) {
  return Attribute({borrow(name), GRAFT_ATTRIBUTE_EXTENTS, static_cast<uint32_t>(extents.size()),
                    extents.data()});
}

Term extent(Builder& b) {
  const Extents value = b.op().get_ints("value");
  const Term all =
      b.add("iota", {}, {extents_attribute("shape", {b.extents().affine(value[0], 1, 1)})});
  const Term last = b.add("slice", {all}, {extents_attribute("starts", value), {"shape", Dims{1}}});
  return b.add("reshape", {last}, {{"shape", Dims()}});
}

Term sigmoid(Term x) { return x.builder->number_like(x, 1) / (call("exp", call("neg", x)) + 1.0); }

Term softmax(Term x, int64_t axis) {
  const Term weights = call("exp", x - reduce("max", x, {axis}));
  return weights / reduce("sum", weights, {axis});
}

Term log_softmax(Builder& b) {
  const Dims axes{b.op().get_int("axis")};
  const Term x = b.input(0);
  const Term shifted = x - reduce("max", x, axes);
  // The maximum's own 1 is left out of the sum, where it would swallow small terms.
  const Term is_top = b.cast(call("equal", shifted, 0.0), b.type(x).dtype);
  const Term ties = call("sub", reduce("sum", is_top, axes), 1.0);
  return shifted - call("log1p", reduce("sum", call("exp", shifted) - is_top, axes) + ties);
}

Term relu(Builder& b) { return call("max", b.stored_input(0), 0.0); }

Term leaky_relu(Builder& b) {
  const Term x = b.input(0);
  return b.add("select", {call("less", x, 0.0), x * b.op().get_float("alpha"), x});
}

Term silu(Builder& b) {
  const Term x = b.input(0);
  return x * sigmoid(x);
}

Term hard_sigmoid(Builder& b) {
  return clip((b.input(0) * b.op().get_float("alpha")) + b.op().get_float("beta"), 0, 1);
}

Term hard_swish(Builder& b) {
  const Term x = b.input(0);
  return x * clip((x / 6.0) + 0.5, 0, 1);
}

Term gelu(Builder& b) {
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Term x = b.input(0);
  const Term gate = b.op().get_string("approximation") == "tanh"
                        ? call("tanh", (x + (x * x * x * 0.044715)) * kRootOfTwoOverPi)
                        : call("erf", x * (1 / std::numbers::sqrt2));
  const Term half = x * 0.5;
  return half * (gate + 1.0);
}

Term batch_norm(Builder& b) {
  const Term x = b.input(0);
  const auto along_axis = [&](Term vector) {
    Extents shape = b.type(vector).shape;
    shape.resize(rank_of(x) - b.op().get_int("axis"), 1);
    return b.add("reshape", {vector}, {extents_attribute("shape", shape)});
  };
  const Term deviation = along_axis(call("sqrt", b.input(4) + b.op().get_float("epsilon")));
  const Term normal = (x - along_axis(b.input(3))) / deviation;
  const Term scaled = normal * along_axis(b.input(1));
  return scaled + along_axis(b.input(2));
}

// x / sqrt(mean(x * x) + epsilon) * scale
Term scale_by_root_mean_square(Builder& b, Term x) {
  const Term mean_square = reduce("mean", x * x, axes_from(b.op().get_int("axis"), x));
  const Term normal = x / call("sqrt", mean_square + b.op().get_float("epsilon"));
  return normal * b.input(1);
}

Term layer_norm(Builder& b) {
  const Term x = b.input(0);
  const Term centred = x - reduce("mean", x, axes_from(b.op().get_int("axis"), x));
  const Term scaled = scale_by_root_mean_square(b, centred);
  return scaled + b.input(2);
}

Term attention(Builder& b) {
  const Term q = b.input(0);
  const int64_t last = rank_of(q) - 1;
  Dims perm = axes_from(0, q);
  std::swap(perm[last - 1], perm[last]);
  const Term keys = b.add("transpose", {b.input(1)}, {{"perm", perm}});
  Term scores = call("matmul", q, keys) * b.op().get_float("scale");
  if (b.input_count() == 4) scores = scores + b.input(3);
  const Term weights = softmax(scores, last);
  return call("matmul", weights, b.input(2));
}

// The cast that ends every expansion saturates.
Term quantize(Builder& b) {
  const Term x = b.input(0);
  const Term steps = call("round", x / b.input(1));
  return steps + b.cast(b.input(2), b.type(x).dtype);
}

Term dequantize(Builder& b) {
  const Term scale = b.input(1);
  const Term x = b.cast(b.input(0), DType::i32);
  return b.cast(x - b.cast(b.input(2), DType::i32), b.type(scale).dtype) * scale;
}

using Expansion = Term (*)(Builder&);

const std::map<std::string_view, Expansion>& expansions() {
  static const std::map<std::string_view, Expansion> table{
      {"extent", extent},
      {"relu", relu},
      {"clip",
       [](Builder& b) {
         return clip(b.input(0), b.op().get_float("min"), b.op().get_float("max"));
       }},
      {"leaky_relu", leaky_relu},
      {"sigmoid", [](Builder& b) { return sigmoid(b.input(0)); }},
      {"silu", silu},
      {"hard_sigmoid", hard_sigmoid},
      {"hard_swish", hard_swish},
      {"gelu", gelu},
      {"softmax", [](Builder& b) { return softmax(b.input(0), b.op().get_int("axis")); }},
      {"log_softmax", log_softmax},
      {"batch_norm", batch_norm},
      {"layer_norm", layer_norm},
      {"rms_norm", [](Builder& b) { return scale_by_root_mean_square(b, b.input(0)); }},
      {"attention", attention},
      {"quantize", quantize},
      {"dequantize", dequantize},
  };
  return table;
}

std::vector<graft_node> expand_plugin_op(Graph& graph, graft_node id) {
  const NodeData node = graph.node(id);
  Graph definition = define(graph, id);
  for (const graft_node part : std::vector(definition.nodes())) {
    if (definition.node(part).operation->is_composite()) expand(definition, part);
  }
  const std::vector<graft_value> results = definition.outputs();
  std::vector<graft_value> replaced;
  definition.clear_outputs();
  for (size_t i = 0; i < results.size(); ++i) {
    if (!graph.value(node.outputs[i]).is_used()) continue;
    definition.add_output({}, results[i]);
    replaced.push_back(node.outputs[i]);
  }
  remove_needless_work(definition);
  give_each_output_a_node(definition);

  const auto first = static_cast<graft_node>(graph.node_id_limit());
  const std::vector<graft_value> copies = inline_graph(graph, definition, node.inputs);
  std::vector<graft_node> made(graph.node_id_limit() - first);
  std::iota(made.begin(), made.end(), first);
  for (const graft_node part : made) graph.set_provenance(part, node.provenance);
  for (size_t i = 0; i < replaced.size(); ++i) graph.replace(replaced[i], copies[i]);
  if (replaced.empty()) graph.discard(id);
  return made;
}

}  // namespace

Graph define(const Graph& graph, const Operation& operation, std::span<const Type* const> inputs) {
  Graph definition = Graph::sibling_of(graph);
  definition.forget_plugin_ops();  // So that no definition can lead back to itself.
  for (size_t i = 0; i < inputs.size(); ++i) definition.add_input(concat("input_", i), *inputs[i]);
  for (const graft_value output : operation.schema().define(definition, operation))
    definition.add_output({}, output);
  definition.remove_dead_nodes();
  return definition;
}

Graph define(const Graph& graph, graft_node node) {
  std::vector<const Type*> inputs;
  for (const graft_value input : graph.node(node).inputs) inputs.push_back(&graph.type(input));
  return define(graph, *graph.node(node).operation, inputs);
}

std::vector<graft_node> expand(Graph& graph, graft_node node) {
  if (!graph.node(node).is_removed && graph.node(node).operation->schema().define)
    return expand_plugin_op(graph, node);
  const auto expansion = expansions().find(graph.node(node).op());
  if (graph.node(node).is_removed || expansion == expansions().end())
    throw Error(GRAFT_INVALID_USAGE, concat(graph.label(node), " is no composite in the graph"));
  const graft_value output = graph.node(node).outputs.front();
  Builder builder(graph, node);
  try {
    const Term result = expansion->second(builder);
    graph.replace(output, builder.cast(result, graph.type(output).dtype).id);
  } catch (const Error&) {
    for (auto made = builder.made().rbegin(); made != builder.made().rend(); ++made) {
      if (!graph.node(*made).is_removed) graph.discard(*made);
    }
    throw;
  }
  return builder.made();
}

}  // namespace graft::host
