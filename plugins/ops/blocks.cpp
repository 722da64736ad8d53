// Weights of a few bits, in blocks that each have a scale.
#include <bit>

#include "decoders.hpp"
#include "support/term.hpp"

namespace graft::ops {
namespace {

using terms::require;
using terms::Term;

// Three operands in a row.
struct Blocks {
  Blocks(Graph& graph, const Operands& node, size_t first)
      : packed(graph, node.input(first)),
        scales(graph, node.input(first + 1)),
        zeros(graph, node.input(first + 2)),
        bits(node.get_int("bits")) {
    require(bits == 2 || bits == 4 || bits == 8, "weights have 2, 4 or 8 bits, not ", bits);
    require(packed.dtype() == DType::u8 && packed.rank() == 3 && is_static(packed.shape()),
            "the weights are u8[rows, blocks, bytes]");
    require(size() >= 16 && std::has_single_bit<uint64_t>(size()), "a block has ", size(),
            " weights, which is no power of two from 16 on");
    const Shape each{packed.extent(0), packed.extent(1)};
    require(scales.dtype() == DType::f32 && scales.shape() == each, "the scales are f32", each);
    require(!zeros || ((zeros.dtype() == DType::u8 || zeros.dtype() == DType::f32) &&
                       zeros.shape() == each),
            "the zero points are u8 or f32", each);
  }

  int64_t size() const { return packed.dim(-1) * 8 / bits; }

  Blocks rows(Value indices) const {
    Blocks some = *this;
    some.packed = packed.at(indices);
    some.scales = scales.at(indices);
    if (zeros) some.zeros = zeros.at(indices);
    return some;
  }

  // [rows..., blocks * size]
  Term dequantized() const {
    Dims shifts;
    for (int64_t shift = 0; shift < 8; shift += bits) shifts.push_back(shift);
    Shape shape = packed.shape();
    shape.back() = size();
    const Term steps = packed.with_last_axis()
                           .op("shift_right", {packed.row(shifts)})
                           .op("and", {packed.like((1 << bits) - 1)})
                           .reshaped(shape)
                           .as(DType::f32);
    const Term zero = zeros ? zeros.as(DType::f32).with_last_axis() : scales.like(1 << (bits - 1));
    shape.pop_back();
    shape.back() = shape.back() * size();
    return ((steps - zero) * scales.with_last_axis()).reshaped(shape);
  }

  Term packed;
  Term scales;
  Term zeros;
  int64_t bits;
};

Term rounded_to_bytes(Term x, int64_t block) {
  constexpr double kLeast = 1e-35;  // Below this, 127 over it would overflow.
  Shape shape = x.shape();
  shape.back() = shape.back() / block;
  shape.emplace_back(block);
  const Term blocks = x.reshaped(shape);
  const Term most = blocks.op("abs").reduced("max");
  const Term inverse = most.is_below(kLeast).choose(x.like(0), x.like(127) / most);
  return ((blocks * inverse).op("round") * (most / 127)).reshaped(x.shape());
}

}  // namespace

Value dequantize_blocks(Graph& graph, const Operands& node, const Context& /*context*/) {
  return Blocks(graph, node, 0).dequantized();
}

Value block_matmul(Graph& graph, const Operands& node, const Context& /*context*/) {
  const Blocks weights(graph, node, 1);
  const Term x(graph, node.input(0));
  const Extent depth = weights.packed.extent(1) * weights.size();
  require(x.dtype() == DType::f32 && x.rank() >= 2 && x.extent(-1) == depth,
          "the input is f32[..., rows, ", depth, ']');
  return (node.get_int("rounds_input") != 0 ? rounded_to_bytes(x, weights.size()) : x)
      .op("matmul", {weights.dequantized().transposed()});
}

Value block_gather(Graph& graph, const Operands& node, const Context& /*context*/) {
  return Blocks(graph, node, 1).rows(node.input(0)).dequantized();
}

}  // namespace graft::ops
