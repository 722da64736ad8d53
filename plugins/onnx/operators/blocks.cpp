#include "operators/blocks.hpp"

#include <bit>

#include "expression/small_types.hpp"
#include "operators/linear_algebra.hpp"
#include "operators/microsoft.hpp"
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

bool is_block_size(int64_t size) { return size >= 16 && std::has_single_bit<uint64_t>(size); }

int64_t read_bits(Op& op) {
  const int64_t bits = op.get_int("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    throw unsupported("weights of ", bits, " bits are not supported");
  return bits;
}

// A byte for each field of the last axis, the lowest bits first.
Tensor unpacked(Tensor x, int64_t bits) {
  if (bits == 8) return x;
  std::vector<double> shifts;
  for (int64_t shift = 0; shift < 8; shift += bits) shifts.push_back(static_cast<double>(shift));
  const Tensor fields = binary("shift_right", unsqueeze(x, x.rank()),
                               x.builder().constant(DType::u8, {8 / bits}, shifts));
  return reshape(fields & ((1 << bits) - 1), with_extent(x.shape(), -1, x.extent(-1) * (8 / bits)));
}

// Without a copy where `x` was reshaped from that shape, as tied embeddings are.
Tensor in_shape(Tensor x, const Shape& shape, std::string_view what) {
  require(product(x.shape()) == product(shape), what, " have the shape ", x.shape(), ", and need ",
          shape);
  const Node view = x.producer();
  return reshape(view.is("reshape") ? Tensor(view.input(0), x.builder()) : x, shape);
}

// The operands of the ops on blocks.
struct PackedWeights {
  PackedWeights(Tensor data, Tensor all_scales, Tensor zero_points, Extent rows, Extent count,
                int64_t size, int64_t bits)
      : packed(in_shape(data, {rows, count, size * bits / 8}, "the weights")),
        scales(cast(in_shape(all_scales, {rows, count}, "the scales"), DType::f32)),
        attributes{{"bits", bits}} {
    require(data.dtype() == DType::u8, "the weights are ", data.dtype(), ", and not u8");
    if (!zero_points) return;
    if (zero_points.dtype() != DType::u8) {
      zeros = cast(in_shape(zero_points, {rows, count}, "the zero points"), DType::f32);
      return;
    }
    const Tensor bytes = in_shape(zero_points, {rows, (count * bits + 7) / 8}, "the zero points");
    zeros = slice(unpacked(bytes, bits), 1, 0, count);
  }

  Tensor packed;
  Tensor scales;
  Tensor zeros;
  Attributes attributes;
};

// Each row of the depth names its block.
Tensor weights_by_group(const PackedWeights& blocks, Tensor groups, int64_t bits, Extent depth) {
  const auto for_each_row = [&](Tensor x) { return gather(x, slice(groups, 0, 0, depth), 1); };
  const Tensor steps = slice(as_matrix(unpacked(blocks.packed, bits), 1), 1, 0, depth);
  const Tensor real = cast(steps, DType::f32);
  return (blocks.zeros ? real - for_each_row(cast(blocks.zeros, DType::f32))
                       : real - (1 << (bits - 1))) *
         for_each_row(blocks.scales);
}

Tensor lower_mat_mul_n_bits(Op& op) {
  if (op.get_flag("weight_prepacked"))
    throw unsupported("weights that are packed for CUDA are not supported");
  const int64_t bits = read_bits(op);
  const int64_t size = op.get_int("block_size");
  const int64_t depth = op.get_int("K");
  const int64_t columns = op.get_int("N");
  // Level 4 only allows bytes. ONNX Runtime keeps floats in these cases, and so do we.
  const bool keeps_floats = (op.has_input(3) && op.input(3).dtype() != DType::u8) ||
                            (bits == 2 && (size < 32 || size > 128));
  const bool rounds_input = op.get_int("accuracy_level", 0) == 4 && !keeps_floats;
  require(is_block_size(size), "block_size ", size, " is no power of two from 16 on");
  require(op.input(0).rank() > 0 && depth > 0 && columns > 0, "it needs an input, K and N");
  const Tensor given = op.input(0);
  const Tensor x = with_shape(given, with_extent(given.shape(), -1, depth), "the input");
  const Tensor bias = with_shape(op.optional_input(5), {columns}, "the bias");
  const Shape shape = with_extent(x.shape(), -1, columns);
  if (product(op.input(1).shape()) == 0)
    return plus_optional(op.builder().full(DType::f32, shape, 0), bias);

  const int64_t count = divide_up(depth, size);
  const PackedWeights blocks(op.input(1), op.input(2), op.optional_input(3), columns, count, size,
                             bits);
  if (op.has_input(4)) {
    const Tensor weights = weights_by_group(blocks, flatten(op.input(4)), bits, depth);
    return plus_optional(multiply_matrices(x, transpose_matrices(weights)), bias);
  }
  const Tensor rows =
      pad_axis(x.rank() == 1 ? unsqueeze(x, 0) : x, -1, 0, (count * size) - depth, 0);
  const Tensor y =
      op.builder().add("graft.block_matmul", {rows, blocks.packed, blocks.scales, blocks.zeros},
                       {{"bits", bits}, {"rounds_input", rounds_input}});
  return plus_optional(reshape(y, shape), bias);
}

// For any axes and types: the rows are gathered a byte each, with a scale for each.
Tensor gather_spread(Op& op, Tensor indices, int64_t axis, int64_t block_axis, int64_t size,
                     int64_t bits) {
  const ElementType* coded = op.object(0).coded;
  const auto numbers = [&](Tensor x) { return coded ? decode(x, *coded) : unpacked(x, bits); };
  const Tensor data = numbers(op.input(0));
  const Extent extent = data.extent(block_axis);
  const Extent block = size == 0 ? extent : size;
  const Shape each = with_extent(data.shape(), block_axis, (extent + block - 1) / block);
  const auto spread = [&](Tensor x) {
    x = broadcast(cast(x, DType::f32), each);
    return gather(slice(repeat_each(x, block_axis, block), block_axis, 0, extent), indices, axis);
  };
  const Tensor real = cast(gather(data, indices, axis), DType::f32);
  const Tensor centred = op.has_input(3)
                             ? real - spread(slice(numbers(op.input(3)), -1, 0, each.back()))
                             : real - (coded ? 0 : 1 << (bits - 1));
  return centred * spread(op.input(2));
}

Tensor lower_gather_block_quantized(Op& op) {
  const bool is_packed = !op.object(0).coded;
  op.read_codes();
  const Tensor data = op.input(0);
  const int64_t bits = read_bits(op);
  const int64_t size = op.get_int("block_size", 128);
  const int64_t axis = normalize_axis(op.get_int("gather_axis", 0), data.rank());
  const int64_t block_axis = normalize_axis(op.get_int("quantize_axis", 1), data.rank());
  require(is_block_size(size) || (size == 0 && !is_packed), "block_size ", size,
          " is no power of two from 16 on");
  require(!is_packed || (data.dtype() == DType::u8 && axis == 0),
          "packed data is u8, and is gathered along its first axis");

  // An index out of range gives zeros.
  const Tensor given = cast(op.input(1), DType::i64);
  const Tensor count = op.builder().number(data.extent(axis));
  const Tensor is_inside = (given < count) & (given >= -count);
  const Tensor indices = select(is_inside, given, 0);
  Tensor rows;
  const Extent width = data.extent(-1) * (8 / bits);
  if (is_packed && data.rank() == 2 && block_axis == 1 && is_static(data.shape()) &&
      width.number() % size == 0) {
    const PackedWeights blocks(data, op.input(2), op.optional_input(3), data.extent(0),
                               width / size, size, bits);
    rows =
        op.builder().add("graft.block_gather",
                         {indices, blocks.packed, blocks.scales, blocks.zeros}, blocks.attributes);
  } else {
    rows = gather_spread(op, indices, axis, block_axis, size, bits);
  }
  const Tensor keeps = reshape(is_inside, given.shape() + Shape(data.rank() - axis - 1, 1));
  return cast(select(keeps, rows, 0), op.input(2).dtype());
}

// [rows, blocks, bytes], from a byte for each weight. `offset` makes them unsigned.
Tensor packed_along(Tensor matrix, int64_t axis, int64_t size, int bits, int offset) {
  const int64_t rows = matrix.dim(1 - axis);
  const int64_t depth = matrix.dim(axis);
  const int64_t row_stride = axis == 1 ? depth : 1;
  const int64_t step = axis == 1 ? 1 : rows;
  const std::span<const std::byte> weights = matrix.bytes();
  const auto fill = [&](std::span<std::byte> bytes) {
    for (int64_t row = 0, bit = 0; row < rows; ++row) {
      for (int64_t i = 0; i < depth; ++i, bit += bits) {
        const int weight = std::to_integer<int>(weights[(row * row_stride) + (i * step)]) + offset;
        const auto field = static_cast<std::byte>((weight & ((1 << bits) - 1)) << (bit % 8));
        bytes[bit / 8] = bit % 8 == 0 ? field : bytes[bit / 8] | field;
      }
    }
  };
  Builder& builder = matrix.builder();
  return {builder.graph().build_constant(DType::u8, {rows, depth / size, size * bits / 8}, fill),
          builder};
}

}  // namespace

Tensor dequantize_packed(Op& op, int bits) {
  const Tensor x = op.input(0);
  const int64_t size = op.get_int("block_size", 0);
  if (!x.is_constant() || x.rank() != 2 || x.element_count() == 0 || !is_block_size(size))
    return {};
  const int64_t axis = normalize_axis(op.get_int("axis", 1), 2);
  const Shape each = with_extent(x.shape(), axis, x.dim(axis) / size);
  const Tensor zero_points = op.optional_input(2);
  if (x.dim(axis) % size != 0 || op.input(1).shape() != each ||
      (zero_points && zero_points.shape() != each))
    return {};
  const auto by_row = [&](Tensor y) { return axis == 1 ? y : transpose_matrices(y); };
  const int offset = is_signed_integer(x.dtype()) ? 1 << (bits - 1) : 0;
  Tensor zeros =
      zero_points ? by_row(cast(cast(zero_points, DType::i32) + offset, DType::u8)) : Tensor();
  if (!zeros && offset == 0) {
    const Dims dims{x.dim(1 - axis), x.dim(axis) / size};
    zeros = op.builder().constant(DType::u8, dims, std::vector<double>(element_count(dims)));
  }
  return by_row(op.builder().add(
      "graft.dequantize_blocks",
      {packed_along(x, axis, size, bits, offset), by_row(cast(op.input(1), DType::f32)), zeros},
      {{"bits", bits}}));
}

Operators block_operators() {
  return {
      {"com.microsoft.GatherBlockQuantized", 1, lower_gather_block_quantized},
      {"com.microsoft.MatMulNBits", 1, widened(lower_mat_mul_n_bits)},
  };
}

}  // namespace graft::onnx
