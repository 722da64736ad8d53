// Claims the layers that oneDNN runs as one primitive, and describes them in the payload.
#include "graft/codegen.hpp"

#include <ranges>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "graft/cxx/pattern.hpp"
#include "graft/pass.hpp"
#include "payload.hpp"

namespace onednn {
namespace {

using namespace graft;
using namespace graft::pattern;
using Activation = Layer::Activation;

bool is_plain(Value value) {
  return value.dtype() == DType::f32 && value.rank() <= kMaxRank && value.element_count() > 0;
}

// Why oneDNN cannot run a conv, matmul or pool; empty if it can.
std::string obstacle(Node node) {
  if (!node.is("conv") && !node.is("matmul") && !node.is("pool"))
    return "it takes conv, matmul and pool, and what it can fuse with them";
  if (!std::ranges::all_of(node.inputs(), is_plain) || !is_plain(node.output()))
    return "it takes only f32 tensors of rank 5 or less that are not empty";
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (node.input(i).is_constant() != (i > 0))
      return "its weights have to be the constant operands";
  }
  if (node.is("matmul"))
    return node.input(1).rank() == 2 ? "" : "its weights have to be one matrix";
  if (node.is("pool") && node.get_string("kind") == "sum") return "it has no sum pool";

  const Dims window = node.is("pool") ? node.get_ints("window") : node.input(1).dims();
  const Dims dilations = node.get_ints("dilations");
  for (size_t axis = 0; axis < dilations.size(); ++axis) {
    const int64_t taps = window[window.size() - dilations.size() + axis];
    if (std::max(node.get_ints("pads_before")[axis], node.get_ints("pads_after")[axis]) >= taps)
      return "a window may lie wholly in the padding";
    if (node.is("pool") && dilations[axis] != 1) return "it takes no dilated pool";
  }
  return "";
}

// A layer is an anchor, and after conv and matmul perhaps a residual and an activation.
struct Patterns {
  static Pattern runs(const Pattern& node) {
    return node.where_node([](Node found) { return obstacle(found).empty(); });
  }
  static Pattern activated(const Pattern& x) {
    return op("relu", {x}) | op("clip", {x}) | op("sigmoid", {x}) | op("silu", {x}) |
           op("hard_swish", {x}) | op("gelu", {x});
  }

  Pattern weighted = runs(op("conv", {any(), any(), optional(any())}) |
                          op("matmul", {any(), any(), optional(any())}));
  Pattern pool = runs(op("pool", {any()}));
  Pattern residual = any().where([](Value value) { return !value.is_constant(); });
  Pattern sum = (weighted + residual).where_node([](Node add) {
    return add.input(0) != add.input(1) && add.input(0).dims() == add.input(1).dims();
  });
  Pattern activation = activated(sum | weighted);
  Pattern bare = weighted | pool;
  Pattern fused = activation | sum | bare;
};

Activation activation_of(Node node) {
  if (node.is("gelu"))
    return node.get_string("approximation") == "tanh" ? Activation::gelu_tanh : Activation::gelu;
  if (node.is("relu")) return Activation::relu;
  if (node.is("clip")) return Activation::clip;
  if (node.is("sigmoid")) return Activation::sigmoid;
  return node.is("silu") ? Activation::silu : Activation::hard_swish;
}

Layer describe(Node anchor) {
  Layer layer;
  if (anchor.is("matmul")) {
    // oneDNN wants all operands of one rank.
    Dims shape(anchor.output().rank(), 1);
    shape.back() = anchor.output().dim(-1);
    if (anchor.input(2)) layer.bias = shape;
    shape[shape.size() - 2] = anchor.input(0).dim(-1);
    layer.kind = Layer::Kind::matmul;
    layer.weights = shape;
    return layer;
  }
  if (anchor.is("conv")) {
    Dims shape = anchor.input(1).dims();
    if (anchor.input(2)) layer.bias = Dims{shape[0]};
    if (const int64_t groups = anchor.get_int("groups"); groups > 1) {
      shape[0] /= groups;
      shape.insert(shape.begin(), groups);
    }
    layer.weights = shape;
  } else {
    layer.kind =
        anchor.get_string("kind") == "max" ? Layer::Kind::max_pool : Layer::Kind::average_pool;
    layer.weights = anchor.get_ints("window");
  }
  layer.strides = anchor.get_ints("strides");
  layer.dilations = anchor.get_ints("dilations");
  layer.pads_before = anchor.get_ints("pads_before");
  layer.pads_after = anchor.get_ints("pads_after");
  return layer;
}

class Codegen {
 public:
  static constexpr uint64_t kPayloadVersion = onednn::kPayloadVersion;

  explicit Codegen(const Context& context)
      : layer_(context.get_bool("onednn.fuse") ? patterns_.fused : patterns_.bare) {}

  // From the outputs up, so that the longest match comes first.
  void claim(Offer& offer, const Context& /*context*/) const {
    const std::vector<Node> nodes = offer.nodes();
    for (const Node node : std::views::reverse(nodes)) {
      const Match match = layer_.match(node);
      if (!match || !offer.claim(match.nodes())) offer.decline(node, obstacle(node));
    }
  }

  void compile(const Graph& graph, PayloadBuilder& payload, const Context& /*context*/) const {
    std::vector<Tensor> tensors;
    std::unordered_map<Value, int64_t> numbers;
    const auto number_of = [&](Value value, Tensor::Role role = Tensor::Role::inner,
                               int64_t index = 0) {
      const auto [entry, is_new] = numbers.try_emplace(value, std::ssize(tensors));
      if (is_new) tensors.push_back({role, index, value.dims()});
      return entry->second;
    };
    for (int64_t i = 0; const Value input : graph.inputs())
      number_of(input, Tensor::Role::input, i++);
    for (int64_t i = 0; const Value output : graph.outputs())
      number_of(output, Tensor::Role::output, i++);

    std::vector<Layer> layers;
    for (const Match& match : find_layers(graph)) {
      const Value anchor_result =
          match[patterns_.weighted] ? match[patterns_.weighted] : match[patterns_.pool];
      const Node anchor = anchor_result.producer();
      const Node last = match.nodes().front();
      Layer layer = describe(anchor);
      layer.source = number_of(anchor.input(0));
      layer.result = number_of(last.output());
      if (const Value residual = match[patterns_.residual]) layer.residual = number_of(residual);
      if (match[patterns_.activation]) layer.activation = activation_of(last);
      if (last.is("clip"))
        std::tie(layer.min, layer.max) = std::pair(last.get_float("min"), last.get_float("max"));
      if (anchor.input(1))
        payload.add_section(concat("weights ", layers.size()), anchor.input(1).bytes());
      if (anchor.input(2))
        payload.add_section(concat("bias ", layers.size()), anchor.input(2).bytes());
      layers.push_back(layer);
    }
    payload.add_array("tensors", tensors);
    payload.add_array("layers", layers);
  }

 private:
  // In an order in which they can run.
  std::vector<Match> find_layers(const Graph& graph) const {
    std::vector<Match> layers;
    std::unordered_set<Node> covered;
    for (const Node node : graph.nodes().reversed()) {
      if (covered.contains(node)) continue;
      const Match& match = layers.emplace_back(layer_.match(node));
      if (!match) throw internal_error("a claimed ", node.op(), " is part of no layer");
      for (const Node member : match.nodes()) covered.insert(member);
    }
    std::ranges::reverse(layers);
    return layers;
  }

  Patterns patterns_;
  Pattern layer_;
};

// As a pool, the mean at the end of a CNN stays in oneDNN's layout.
void mean_to_pool(Graph& graph, const Context& /*context*/) {
  for (const Node node : graph.nodes("reduce")) {
    const Value x = node.input(0);
    if (node.get_string("kind") != "mean" || !is_plain(x) || x.rank() != 4 ||
        node.get_ints("axes") != Dims{2, 3})
      continue;
    graph.replace(
        node.output(),
        graph.add("pool", {x}, {{"kind", "average"}, {"window", Dims{x.dim(2), x.dim(3)}}}));
  }
}

}  // namespace
}  // namespace onednn

GRAFT_PLUGIN(R"({
  "name": "onednn-codegen",
  "version": "1.0",
  "description": "Hands convolutions, matrix products and pools to oneDNN",
  "provides": [
    {"kind": "codegen", "name": "onednn"},
    {"kind": "pass", "name": "onednn-mean-to-pool", "phase": "lower", "level": 2,
     "backends": ["onednn"]}
  ],
  "config": [{"key": "onednn.fuse", "default": true,
              "help": "Whether residuals and activations run inside oneDNN's primitives"}],
  "targets": [{"name": "onednn", "description": "oneDNN, and cpu for what that leaves",
               "backends": ["onednn", "cpu"]}]
})",
             graft::codegen<onednn::Codegen>("onednn"),
             graft::pass<onednn::mean_to_pool>("onednn-mean-to-pool"))
