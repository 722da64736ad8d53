#include "clml/codegen/table.hpp"

#include "clml/loader.hpp"

namespace graft::clml {
namespace {

using namespace pattern;

// With these, all of a library's indices fit 32 bits, whatever it stages or packs.
constexpr int64_t kMaxElements = int64_t{1} << 28;
constexpr int64_t kMaxStep = int64_t{1} << 20;
constexpr int64_t kWidestHead = 256;
// A library may round the filters of a group up to this many.
constexpr double kWidestTile = 16;
// A bias and the four parameters of a norm.
constexpr double kTermsOfChannel = 5;

// What a chain means to the library.

Numbers numbers(const Dims& dims) { return {dims.begin(), dims.end()}; }

// A pad before a transposed convolution extends the output, which is a negative crop.
Numbers pads_of(const Chain& chain, std::string_view side) {
  Numbers pads = numbers(chain.core.get_ints(concat("pads_", side)));
  if (!chain.pad) return pads;
  const Numbers added = numbers(chain.pad.get_dims(side));
  const Numbers strides = numbers(chain.core.get_ints("strides"));
  for (size_t i = 0; i < pads.size(); ++i)
    pads[i] += added[i + 2] * (chain.core.is("conv_transpose") ? -strides[i] : 1);
  return pads;
}

void add_norm(Call& call, Node norm) {
  call.attributes["epsilon"] = {norm.get_float("epsilon")};
  size_t index = 0;
  for (const char* name : {"scale", "shift", "mean", "variance"})
    call.parameters[name] = norm.input(++index);
}

void add_clamp(Call& call, Node activation) {
  call.attributes["clamp"] =
      activation.is("relu") ? Numbers{0, HUGE_VAL}
                            : Numbers{activation.get_float("min"), activation.get_float("max")};
}

void add_layer(Call& call, const Chain& chain) {
  call.parameters["weights"] = chain.core.input(1);
  if (chain.core.input(2)) call.parameters["bias"] = chain.core.input(2);
  if (chain.bias)
    call.parameters["bias"] = chain.bias.input(chain.bias.input(0).is_constant() ? 0 : 1);
  if (chain.norm) add_norm(call, chain.norm);
  if (chain.activation) add_clamp(call, chain.activation);
}

Call plain(const Chain& chain) { return {chain.core.inputs()}; }

Call windowed(const Chain& chain) {
  return {{(chain.pad ? chain.pad : chain.core).input(0)},
          {{"strides", numbers(chain.core.get_ints("strides"))},
           {"dilations", numbers(chain.core.get_ints("dilations"))},
           {"pads_before", pads_of(chain, "before")},
           {"pads_after", pads_of(chain, "after")}}};
}

Call convolution(const Chain& chain) {
  Call call = windowed(chain);
  call.attributes["groups"] = numbers({chain.core.get_int("groups")});
  add_layer(call, chain);
  return call;
}

Call dense(const Chain& chain) {
  Call call{{chain.core.input(0)}};
  add_layer(call, chain);
  return call;
}

Call pooling(const Chain& chain) {
  Call call = windowed(chain);
  call.attributes["window"] = numbers(chain.core.get_ints("window"));
  return call;
}

Call along_axis(const Chain& chain) {
  return {chain.core.inputs(), {{"axis", numbers({chain.core.get_int("axis")})}}};
}

Call normalization(const Chain& chain) {
  Call call = along_axis(chain);
  call.inputs.resize(1);
  add_norm(call, chain.core);
  return call;
}

Call clipping(const Chain& chain) {
  Call call = plain(chain);
  add_clamp(call, chain.core);
  return call;
}

// Its attribute is the one that a layer gets when it takes the activation in.
Call activation(const Chain& chain) {
  const Node node = chain.core;
  const bool uses_tanh = node.is("gelu") && node.get_string("approximation") == "tanh";
  Call call = plain(chain);
  Numbers& numbers = call.attributes[uses_tanh ? "gelu_tanh" : node.op()];
  if (node.is("hard_sigmoid")) numbers = {node.get_float("alpha"), node.get_float("beta")};
  return call;
}

Call layer_normalization(const Chain& chain) {
  const Node node = chain.core;
  return {{node.input(0)},
          {{"epsilon", {node.get_float("epsilon")}}},
          {{"scale", node.input(1)}, {"shift", node.input(2)}}};
}

Call attending(const Chain& chain) {
  return {chain.core.inputs(), {{"scale", {chain.core.get_float("scale")}}}};
}

Call transposition(const Chain& chain) {
  return {chain.core.inputs(), {{"perm", numbers(chain.core.get_ints("perm"))}}};
}

Call slicing(const Chain& chain) {
  return {chain.core.inputs(),
          {{"starts", numbers(chain.core.get_dims("starts"))},
           {"steps", numbers(chain.core.get_ints("steps"))}}};
}

// Constraints.

template <class Test>
bool all_tensors(const Chain& chain, const Test& test) {
  return std::ranges::all_of(chain.nodes(), [&](Node node) {
    return test(node.output()) &&
           std::ranges::all_of(node.inputs(), [&](Value input) { return !input || test(input); });
  });
}

constexpr Constraint kFloats{
    "f32 tensors", [](const Chain& chain) {
      return all_tensors(chain, [](Value tensor) { return tensor.dtype() == DType::f32; });
    }};

constexpr Constraint kSizes{"tensors of 1 to 2^28 elements", [](const Chain& chain) {
                              return all_tensors(chain, [](Value tensor) {
                                return tensor.element_count() > 0 &&
                                       tensor.element_count() <= kMaxElements;
                              });
                            }};

constexpr Constraint kImages{"two spatial axes",
                             [](const Chain& chain) { return chain.core.input(0).rank() == 4; }};

constexpr Constraint kConstants{"constant parameters", [](const Chain& chain) {
                                  const std::vector<Value> inputs = chain.core.inputs();
                                  return std::all_of(
                                      inputs.begin() + 1, inputs.end(),
                                      [](Value input) { return !input || input.is_constant(); });
                                }};

constexpr Constraint kSteps{
    "strides, dilations and pads of at most 2^20", [](const Chain& chain) {
      return std::ranges::all_of(windowed(chain).attributes, [](const auto& attribute) {
        return std::ranges::all_of(attribute.second,
                                   [](double n) { return std::abs(n) <= kMaxStep; });
      });
    }};

constexpr Constraint kPaddedSize{"a padded input of at most 2^28 elements", [](const Chain& chain) {
                                   Call call = windowed(chain);
                                   const Numbers x = numbers(call.inputs[0].dims());
                                   const Numbers& before = call.attributes["pads_before"];
                                   const Numbers& after = call.attributes["pads_after"];
                                   return x[0] * x[1] * (x[2] + before[0] + after[0]) *
                                              (x[3] + before[1] + after[1]) <=
                                          kMaxElements;
                                 }};

constexpr Constraint kOneMatrix{"weights of rank 2",
                                [](const Chain& chain) { return chain.core.input(1).rank() == 2; }};

constexpr Constraint kWholeImages{"axes 2 and 3 of 4", [](const Chain& chain) {
                                    return chain.core.input(0).rank() == 4 &&
                                           chain.core.get_ints("axes") == Dims{2, 3};
                                  }};

constexpr Constraint kLowRank{"a rank of at most 4",
                              [](const Chain& chain) { return chain.result().rank() <= 4; }};

constexpr Constraint kLastAxis{
    "the last axis that is longer than 1", [](const Chain& chain) {
      const Dims dims = chain.result().dims();
      return element_count({dims.begin() + chain.core.get_int("axis") + 1, dims.end()}) == 1;
    }};

constexpr Constraint kRowParameters{
    "the last axis alone, with a scale and a bias along it", [](const Chain& chain) {
      const Node norm = chain.core;
      const int64_t length = norm.output().dim(-1);
      const auto spans_row = [&](Value value) {
        return value.element_count() == length && (length == 1 || value.dim(-1) == length);
      };
      return norm.get_int("axis") == norm.output().rank() - 1 && spans_row(norm.input(1)) &&
             spans_row(norm.input(2));
    }};
constexpr Constraint kNarrowHeads{"heads of at most 256 elements", [](const Chain& chain) {
                                    return chain.core.input(0).dim(-1) <= kWidestHead &&
                                           chain.result().dim(-1) <= kWidestHead;
                                  }};
constexpr Constraint kForwards{"positive steps", [](const Chain& chain) {
                                 return std::ranges::all_of(chain.core.get_ints("steps"),
                                                            [](int64_t step) { return step > 0; });
                               }};

bool has_ordered_bounds(Node clip) {
  return !std::isnan(clip.get_float("min")) && !std::isnan(clip.get_float("max"));
}

constexpr Constraint kBounds{"bounds that are not NaN",
                             [](const Chain& chain) { return has_ordered_bounds(chain.core); }};

// Patterns. A neighbour that does not fit is left out of the chain, and the rest still matches.

Pattern lone(std::string op) {
  return any().where_node([op = std::move(op)](Node node) { return node.is(op); });
}

Pattern lone(std::string op, std::string kind) {
  return lone(std::move(op)).where_node([kind = std::move(kind)](Node node) {
    return node.get_string("kind") == kind;
  });
}

Pattern gelu_by(std::string approximation) {
  return lone("gelu").where_node([approximation = std::move(approximation)](Node node) {
    return node.get_string("approximation") == approximation;
  });
}

bool pads_images_with_zeros(Node pad) {
  if (!is_static(pad.get_extents("before")) || !is_static(pad.get_extents("after"))) return false;
  const Dims before = pad.get_dims("before");
  const Dims after = pad.get_dims("after");
  return scalar_of(pad.input(1)) == 0.0 && before.size() == 4 &&
         before[0] + before[1] + after[0] + after[1] == 0;
}

Pattern layer(std::string name, const Pattern& input, const Pattern& weights = any()) {
  return op(std::move(name), {input, weights, optional(any())});
}

Pattern zero_padded() { return op("pad", {any(), any()}).where_node(pads_images_with_zeros); }

bool is_depthwise(Node conv) { return conv.get_int("groups") > 1 && conv.input(1).dim(1) == 1; }

// A transposed convolution never multiplies by the zeros of a pad that it has taken in.
Pattern finite_weights() {
  return constant().where([](Value weights) {
    return weights.dtype() == DType::f32 &&
           std::ranges::all_of(weights.elements<float>(), [](float w) { return std::isfinite(w); });
  });
}

// One constant for each channel, added to a layer that has no bias of its own.
bool is_bias(Node add) {
  const bool is_first = add.input(0).is_constant();
  const Value product = add.input(is_first ? 1 : 0);
  const Node core = product.producer();
  if (core.input(2) || add.output().shape() != product.shape()) return false;
  Dims wanted(product.rank(), 1);
  const int64_t axis = core.is("matmul") ? product.rank() - 1 : 1;
  wanted[axis] = product.dim(axis);
  Dims given = add.input(is_first ? 0 : 1).dims();
  given.insert(given.begin(), wanted.size() - given.size(), 1);
  return given == wanted;
}

Pattern with_bias(const Pattern& x) { return (x + constant()).where_node(is_bias) | x; }

Pattern with_norm(const Pattern& x) {
  const Pattern norm = op("batch_norm", {x, constant(), constant(), constant(), constant()});
  return norm.where_node([](Node node) { return node.get_int("axis") == 1; }) | x;
}

Pattern with_activation(const Pattern& x) {
  return op("relu", {x}) | op("clip", {x}).where_node(has_ordered_bounds) | x;
}

std::vector<Row> make_table() {
  const auto fused = [](const Pattern& core) {
    return with_activation(with_norm(with_bias(core)));
  };
  const Pattern conv = layer("conv", zero_padded() | any());
  const Pattern transposed =
      layer("conv_transpose", zero_padded(), finite_weights()) | layer("conv_transpose", any());
  const std::vector conv_limits{kImages, kConstants, kSteps, kPaddedSize};
  const std::vector pool_limits{kImages, kSteps, kPaddedSize};
  // clang-format off
  return {
    {"depthwise_conv2d",      fused(conv.where_node(is_depthwise)),              conv_limits,                   convolution},
    {"conv2d",                fused(conv.where_node(std::not_fn(is_depthwise))), conv_limits,                   convolution},
    {"conv2d_transpose",      fused(transposed),                                 {kImages, kConstants, kSteps}, convolution},
    {"dense",                 with_activation(with_bias(layer("matmul", any()))), {kConstants, kOneMatrix},     dense},
    {"batch_norm",            lone("batch_norm"),      {kConstants},   normalization},
    {"max_pool2d",            lone("pool", "max"),     pool_limits,    pooling},
    {"average_pool2d",        lone("pool", "average"), pool_limits,    pooling},
    {"global_max_pool2d",     lone("reduce", "max"),   {kWholeImages}, plain},
    {"global_average_pool2d", lone("reduce", "mean"),  {kWholeImages}, plain},
    {"add",                   lone("add"),             {kLowRank},     plain},
    {"subtract",              lone("sub"),             {kLowRank},     plain},
    {"multiply",              lone("mul"),             {kLowRank},     plain},
    {"divide",                lone("div"),             {kLowRank},     plain},
    {"minimum",               lone("min"),             {kLowRank},     plain},
    {"maximum",               lone("max"),             {kLowRank},     plain},
    {"softmax",               lone("softmax"),         {kLastAxis},    along_axis},
    {"relu",                  lone("relu"),            {},             plain},
    {"clip",                  lone("clip"),            {kBounds},      clipping},
    {"hard_sigmoid",          lone("hard_sigmoid"),    {},             activation},
    {"hard_swish",            lone("hard_swish"),      {},             activation},
    {"sigmoid",               lone("sigmoid"),         {},             activation, 3},
    {"silu",                  lone("silu"),            {},             activation, 3},
    {"gelu",                  gelu_by("none"),         {},             activation, 3},
    {"gelu_tanh",             gelu_by("tanh"),         {},             activation, 3},
    {"tanh",                  lone("tanh"),            {},             activation, 3},
    {"attention",             lone("attention"),       {kNarrowHeads}, attending,  3},
    {"layer_norm",            lone("layer_norm"),      {kConstants, kRowParameters}, layer_normalization},
    {"transpose",             lone("transpose"),       {},             transposition},
    {"slice",                 lone("slice"),           {kForwards},    slicing},
    {"concat",                lone("concat"),          {},             along_axis},
    {"reshape",               lone("reshape"),         {},             plain},
  };
  // clang-format on
}

Chain chain_of(Node root, const std::vector<Node>& nodes) {
  if (nodes.size() <= 1) return {.core = root};
  Chain chain;
  for (const Node node : nodes) {
    if (node.is("pad")) {
      chain.pad = node;
    } else if (node.is("add")) {
      chain.bias = node;
    } else if (node.is("batch_norm")) {
      chain.norm = node;
    } else if (node.is("relu") || node.is("clip")) {
      chain.activation = node;
    } else {
      chain.core = node;
    }
  }
  return chain;
}

// Of any buffer that a library may need: a tensor, a padded copy of the input, or packed weights.
double most_elements(const Row& row, const Chain& chain) {
  double most = 0;
  const auto allow_for = [&](double elements) { most = std::max(most, elements); };
  Call call = row.describe(chain);
  allow_for(static_cast<double>(chain.result().element_count()));
  for (const Value input : call.inputs) allow_for(static_cast<double>(input.element_count()));
  if (chain.core.is("conv") || chain.core.is("pool")) {
    const Numbers x = numbers(call.inputs[0].dims());
    const auto padded = [&](size_t axis) {
      const double stride = call.attributes["strides"][axis];
      const double cells =
          x[2 + axis] + call.attributes["pads_before"][axis] + call.attributes["pads_after"][axis];
      return std::min(std::ceil(cells / stride) * stride, 2 * cells);
    };
    allow_for(x[0] * x[1] * padded(0) * padded(1) + kWidestTile);
  }
  if (call.parameters.empty()) return most;

  const Numbers y = numbers(chain.result().dims());
  const double channels = chain.core.is("matmul") || chain.core.is("layer_norm") ? y.back()
                          : chain.core.is("batch_norm") ? y[chain.core.get_int("axis")]
                                                        : y[1];
  allow_for(kTermsOfChannel * (channels + 4 * kWidestTile));
  if (call.parameters.contains("weights")) {
    const double filters = channels / (chain.core.is("matmul") ? 1 : call.attributes["groups"][0]);
    allow_for(static_cast<double>(call.parameters["weights"].element_count()) / filters *
              std::ceil(filters / kWidestTile) * kWidestTile);
  }
  return most;
}

// Empty if all constraints hold.
std::string broken_constraint(const Row& row, const Chain& chain, const Limits& limits) {
  if (!lists_type(limits.operator_types, row.type))
    return concat("the operator library has no ", row.type);
  if (limits.opt_level < row.least_level) return concat(row.type, " needs level ", row.least_level);
  const int64_t largest_buffer = limits.largest_buffer;
  std::vector constraints{kFloats, kSizes};
  constraints.insert(constraints.end(), row.constraints.begin(), row.constraints.end());
  for (const auto& [demand, holds] : constraints) {
    if (!holds(chain)) return concat(row.type, " needs ", demand);
  }
  if (most_elements(row, chain) * sizeof(float) > static_cast<double>(largest_buffer))
    return concat(row.type, " needs more than the device's largest buffer, of ", largest_buffer,
                  " bytes");
  return {};
}

std::string missing_row(Node node) {
  if (node.is("pad")) return "a pad is taken only as zeros around the images of one convolution";
  const bool has_kind = node.is("pool") || node.is("reduce");
  return concat("the table has no row for ", has_kind ? node.get_string("kind") + ' ' : "",
                node.op());
}

}  // namespace

std::vector<Node> Chain::nodes() const {
  std::vector all{pad, core, bias, norm, activation};
  std::erase(all, Node());
  return all;
}

Verdict look_up(Node root, const Limits& limits, const std::function<bool(Node)>& is_free) {
  static const std::vector<Row> kTable = make_table();
  if (!root.metadata(kOutsideNote).empty())
    return {.reason = "it is the other side's view of an image that crosses the border"};
  std::string reason = missing_row(root);
  for (const Row& row : kTable) {
    const Match match = row.pattern.match(root);
    if (!match) continue;
    Chain chain = chain_of(root, match.nodes());
    if (chain.pad && !is_free(chain.pad)) chain.pad = {};
    if (!std::ranges::all_of(chain.nodes(), is_free)) continue;
    // Rows of lone ops come after those that they may end, so the last reason is the node's own.
    reason = broken_constraint(row, chain, limits);
    if (reason.empty()) return {&row, chain};
  }
  return {.reason = reason};
}

}  // namespace graft::clml
