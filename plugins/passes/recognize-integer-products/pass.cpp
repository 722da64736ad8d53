// Gives backends the narrow operands of integer convolutions and matrix products. The zero points
// move out of the sums:
//
//   sum((x - p) * (w - q)) = sum(x * w) - p * sum(w - q) - q * sum(x)
#include <array>
#include <unordered_map>
#include <unordered_set>

#include "graft/pass.hpp"
#include "recognize-integer-products/centred.hpp"
#include "support/bytes.hpp"
#include "support/values.hpp"

namespace graft::passes {
namespace {

// Of constant weights, [outer, depth, inner], the sums along the depth.
template <class Number>
std::vector<int32_t> sums_along(std::span<const Number> weights, int64_t depth, int64_t inner) {
  std::vector<int32_t> sums(weights.size() / depth);
  for (int64_t row = 0; row * inner < std::ssize(weights); ++row) {
    int32_t* own = sums.data() + (row / depth * inner);
    for (int64_t i = 0; i < inner; ++i)
      own[i] = static_cast<int32_t>(int64_t{own[i]} + weights[(row * inner) + i]);
  }
  return sums;
}

// Constant weights as i8 or i16.
struct Weights {
  Centred centred;
  Value sums;  // Of `values - zero`: [filters] of a conv, or [..., 1, columns].
};

class Recognizer {
 public:
  explicit Recognizer(Graph& graph) : graph_(graph) {}

  void rewrite(Node layer) {
    if (layer.output().dtype() != DType::i32 || !is_centred(layer.input(0)) ||
        !is_centred(layer.input(1)))
      return;
    Centred x = split_centred(graph_, layer.input(0));
    const std::optional<Weights> weights = weights_of(layer);
    if (!weights || !holds_bytes(x.values) || (x.zero && !is_even_in_sums(layer, 0, x.zero))) {
      const Value right = in_shorts(split_centred(graph_, layer.input(1)));
      return graph_.replace(layer.output(), product(layer, {in_shorts(x)}, right, layer.input(2)));
    }
    if (x.values.dtype() == DType::i8) x = {twin_of(x.values), shifted(x.zero, 128)};
    graph_.replace(layer.output(), product_of_bytes(layer, x, *weights));
  }

 private:
  Value number(int64_t value) { return graph_.scalar(DType::i32, value); }
  Value apply(std::string_view op, Value a, Value b) { return add_folded(graph_, op, {a, b}); }
  Value reshaped(Value x, const Shape& shape) {
    return add_folded(graph_, "reshape", {x}, {{"shape", shape}});
  }

  Value shifted(Value zero, int64_t by) {
    const Value moved = zero ? apply("add", zero, number(by)) : number(by);
    return uniform_value(moved) == 0 ? Value() : moved;
  }

  // Other readers of the same bytes may have had them flipped already.
  Value twin_of(Value bytes) {
    for (const Node user : bytes.users()) {
      if (!user.is("xor")) continue;
      for (const Node next : user.output().users()) {
        if (unflipped(next.output()) == bytes) return next.output();
      }
    }
    return flipped(graph_, bytes);
  }

  Value in_shorts(const Centred& x) {
    const Value wide = converted(graph_, x.values, DType::i16);
    return x.zero ? apply("sub", wide, converted(graph_, x.zero, DType::i16)) : wide;
  }

  // Small weights have had their zero points folded in. These are found again.
  Centred narrowed(Node layer, Value weights) {
    Dims depth = identity_permutation(weights.rank());
    depth = layer.is("conv") ? Dims(depth.begin() + 1, depth.end()) : Dims{weights.rank() - 2};
    const auto room = [&](const char* kind, int64_t limit) {
      return apply("sub", number(limit),
                   add_folded(graph_, "reduce", {weights}, {{"kind", kind}, {"axes", depth}}));
    };
    const Value zero =
        apply("min", apply("max", number(0), room("min", INT8_MIN)), room("max", INT8_MAX));
    const Value values = apply("add", weights, zero);
    if (std::ranges::min(values.elements<int32_t>()) < INT8_MIN)
      return {converted(graph_, weights, DType::i16)};
    return {converted(graph_, values, DType::i8), uniform_value(zero) == 0 ? Value() : zero};
  }

  std::optional<Weights> weights_of(Node layer) {
    const bool is_grouped = layer.is("conv") && layer.get_int("groups") > 1;
    auto& known = weights_[is_grouped ? 2 : layer.is("conv") ? 1 : 0];
    if (!known.contains(layer.input(1))) known[layer.input(1)] = read_weights(layer, is_grouped);
    return known[layer.input(1)];
  }

  std::optional<Weights> read_weights(Node layer, bool is_grouped) {
    Centred w = split_centred(graph_, layer.input(1));
    if (!is_fixed_view(w.values) || w.values.element_count() == 0 ||
        (w.zero && !w.zero.is_constant()))
      return std::nullopt;
    if (!w.values.is_constant()) w.values = graph_.evaluate(w.values);
    if (w.values.dtype() == DType::u8) w = {flipped(graph_, w.values), shifted(w.zero, -128)};
    if (w.values.dtype() == DType::i32) w = narrowed(layer, w.values);
    // Each group would need sums of `x` of its own.
    if (w.zero && (is_grouped || !is_even_in_sums(layer, 1, w.zero))) w = {in_shorts(w)};

    Dims dims = w.values.dims();
    const bool is_conv = layer.is("conv");
    const int64_t depth = is_conv ? w.values.element_count() / dims[0] : dims.end()[-2];
    const int64_t inner = is_conv ? 1 : dims.back();
    std::fill(is_conv ? dims.begin() + 1 : dims.end() - 2, dims.end() - (is_conv ? 0 : 1), 1);
    Value sums = graph_.constant(DType::i32, dims,
                                 w.values.dtype() == DType::i8
                                     ? sums_along(w.values.elements<int8_t>(), depth, inner)
                                     : sums_along(w.values.elements<int16_t>(), depth, inner));
    if (w.zero) sums = apply("sub", sums, apply("mul", w.zero, number(depth)));
    if (is_conv || dims.size() == 2) sums = reshaped(sums, {element_count(dims)});
    return Weights{w, sums};
  }

  // A convolution pads with `x.zero`, but subtracts nothing.
  Value product(Node layer, const Centred& x, Value right, Value bias) {
    if (layer.is("matmul")) return graph_.add("graft.integer_matmul", {x.values, right, bias});
    const DType dtype = x.values.dtype();
    const Value fill = x.zero ? converted(graph_, x.zero, dtype) : graph_.scalar(dtype, 0);
    return graph_.add("graft.integer_conv", {x.values, right, fill, bias}, layer.attributes());
  }

  Value product_of_bytes(Node layer, const Centred& x, const Weights& weights) {
    const auto [values, zero] = weights.centred;
    Value bias = layer.input(2);
    Value excess = x.zero ? apply("mul", x.zero, weights.sums) : Value();
    if (excess && excess.rank() == 1) {
      bias = apply("sub", bias ? bias : number(0), excess);
      excess = {};
    }
    Value row_excess;
    if (zero) {
      const bool is_conv = layer.is("conv");
      Dims dims = is_conv ? values.dims() : Dims{values.dim(-2), 1};
      dims[is_conv ? 0 : 1] = 1;
      const Value ones = graph_.constant(DType::i8, dims, Dims(element_count(dims), 1));
      Shape channels(values.rank() - 1, 1);
      channels[0] = zero.element_count();
      row_excess =
          apply("mul", product(layer, x, ones, {}), is_conv ? reshaped(zero, channels) : zero);
    }
    Value sums = product(layer, x, values, bias);
    for (const Value part : {excess, row_excess}) {
      if (part) sums = apply("sub", sums, part);
    }
    return sums;
  }

  Graph& graph_;
  // Of products, convolutions, and grouped ones. A recurrent layer's steps share theirs.
  std::array<std::unordered_map<Value, std::optional<Weights>>, 3> weights_;
};

// A reader that has a dequantize of its own loads bytes, and no floats are stored.
void unshare_dequantize(Graph& graph) {
  for (const Node node : graph.nodes()) {
    for (uint32_t i = 0; i < node.input_count(); ++i) {
      const Value input = node.input(i);
      const Node source = dequantize_of(input);
      const bool is_arithmetic = node.is("add") || node.is("sub") || node.is("mul");
      if (source && is_arithmetic && !input.sole_user() && !is_fixed_view(source.input(0)))
        graph.set_input(node, i, graph.add("dequantize", source.inputs()));
    }
  }
}

void recognize_integer_products(Graph& graph, const Context& /*context*/) {
  if (!graph.has_op("graft.integer_conv")) return;
  std::unordered_set<Node> earlier;
  Recognizer recognizer(graph);
  for (const Node node : graph.nodes()) earlier.insert(node);
  for (const Node node : graph.nodes()) {
    if (node.is("conv") || node.is("matmul")) recognizer.rewrite(node);
  }
  // Views that were made to look at an operand, and then not needed.
  for (const Node node : graph.nodes().reversed()) {
    if (!earlier.contains(node) && !node.output().is_used()) graph.discard(node);
  }
  unshare_dequantize(graph);
}

}  // namespace
}  // namespace graft::passes

GRAFT_PLUGIN(R"({
  "name": "recognize-integer-products", "version": "0.1.0", "abi": [1, 1], "op_set": 1,
  "symbolic_extents": true,
  "description": "Finds products of bytes, and moves their zero points out of the sums",
  "provides": [{"kind": "pass", "name": "recognize-integer-products",
                "phase": "optimize", "level": 1,
                "after": ["narrow-activations", "fuse-quantized-layers", "tabulate-activations"]}]
})",
             graft::pass<graft::passes::recognize_integer_products>("recognize-integer-products"))
