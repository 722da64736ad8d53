#include "kernelgen/plan/blocks.hpp"

#include "kernelgen/plan/copies.hpp"
#include "kernelgen/plan/epilogues.hpp"
#include "kernelgen/plan/gpu_knobs.hpp"
#include "kernelgen/plan/knobs.hpp"

namespace graft::kernelgen {
namespace {

// [columns, rest...] as [panel, rest..., column in the panel].
Tensor in_panels(Plan& plan, const Tensor& x, DType dtype) {
  const int64_t lanes = plan.machine().lanes(DType::f32);
  const int64_t columns = x.dims[0].number();
  Sizes dims = x.dims;
  dims[0] = ceil_div(columns, lanes);
  dims.emplace_back(lanes);
  return rearranged(plan, x, dtype, dims, [&](const Tensor& result) {
    const auto part = [&](int64_t first, int64_t count, int64_t width) -> Transfer {
      Tensor from = x.sliced(0, first * lanes, count, lanes);
      from.dims.emplace_back(width);
      from.strides.push_back(x.strides[0]);
      return {from, result.sliced(0, first, count).sliced(x.rank(), 0, width)};
    };
    return std::vector{part(0, columns / lanes, lanes),
                       part(columns / lanes, columns % lanes == 0 ? 0 : 1, columns % lanes)};
  });
}

// The layout is the same for every tile, so a gather and a product share tied weights.
BlockWeights weights_of(Plan& plan, Storage& storage, Node node) {
  constexpr int64_t kWordBytes = 4;
  const Dims dims = node.input(1).dims();
  const Tensor words = Tensor::dense(storage.of(node.input(1)).buffer, DType::u32,
                                     {dims[0], dims[1], dims[2] / kWordBytes}, axis_range(0, 3));
  const Tensor scales = storage.of(node.input(2));
  const std::optional<Tensor> zeros = storage.of_optional(node.input(3));
  return {in_panels(plan, words, DType::u32),
          in_panels(plan, scales, narrowest_weights(plan, scales, 0)),
          zeros ? std::optional(in_panels(plan, *zeros, zeros->dtype)) : std::nullopt,
          node.get_int("bits"), dims[0]};
}

BlockArithmetic arithmetic_for(const Machine& machine, Node product) {
  if (product.get_int("rounds_input") == 0) return BlockArithmetic::floats;
  if (machine.has_mixed_dot()) return BlockArithmetic::quads;
  // A weight of 8 bits fits neither i8 nor, in a sum of two products, i16.
  if (product.get_int("bits") == 8) return BlockArithmetic::floats;
  if (machine.byte_dot == ByteDot::signed_only) return BlockArithmetic::signed_quads;
  return machine.has_short_dot ? BlockArithmetic::pairs : BlockArithmetic::floats;
}

void round_input(Plan& plan, Storage& storage, Value input, const Group* source,
                 BlockProduct& product) {
  const Sizes dims = sizes_of(input);
  const Axes in_order = axis_range(0, input.rank());
  const Tensor unstored = Tensor::dense(0, DType::f32, dims, in_order);
  BlockRows work{.bits = product.weights.bits, .size = product.weights.size()};
  if (source && !source->leader) {
    work.terms = build_epilogue(plan, storage, *source, in_order, unstored);
  } else {
    const Tensor x = storage.of(source ? source->leader.input(0) : input);
    work.terms = copy_of(contiguous_along(plan, x, x.rank() - 1), unstored);
  }
  if (source && source->leader) {
    work.norm_scale = storage.of(source->leader.input(1)).broadcast(dims);
    work.epsilon = source->leader.get_float("epsilon");
  }
  const bool is_integer = product.arithmetic != BlockArithmetic::floats;
  product.left = work.output =
      plan.buffers.add_temporary(is_integer ? DType::i8 : DType::f32, dims);
  if (is_integer) {
    Sizes each = dims;
    each.back() = 2 * product.weights.words.dims[1];
    product.summaries = work.summaries = plan.buffers.add_temporary(DType::i32, each);
    work.sum_factor = product.weights.zeros ? 1 : -product.weights.middle();
  }
  // Each worker takes whole blocks, and a few rows must not keep the device waiting.
  work.workers = choose_splits(plan.machine(), 1, dims.back().number() / work.size, sizeof(float));
  plan.add(std::move(work));
}

int64_t splits_of(const Machine& machine, const BlockProduct& product) {
  const Sizes& words = product.weights.words.dims;
  const int64_t row_tiles =
      product.tile_rows == 1 ? 1 : ceil_div(product.rows().typical(), product.tile_rows);
  return choose_splits(machine, row_tiles * ceil_div(words[0].number(), product.tile_panels),
                       words[1].number(),
                       product.tile_rows * product.tile_panels * machine.vector_bytes);
}

}  // namespace

bool feeds_rounded_product(const Group& group) {
  const Value result = group.result();
  const Node user = result.sole_user();
  if (!user.is("graft.block_matmul") || user.input(0) != result ||
      user.get_int("rounds_input") == 0)
    return false;
  return !group.leader || (group.leader.is("rms_norm") && group.elementwise.empty() &&
                           group.leader.get_int("axis") == result.rank() - 1);
}

void plan_block_matmul(Plan& plan, Storage& storage, const Group& group, const Group* source) {
  const Machine& machine = plan.machine();
  const Node node = group.leader;
  BlockProduct product{
      .weights = weights_of(plan, storage, node),
      .arithmetic = arithmetic_for(machine, node),
      .epilogue = build_epilogue(plan, storage, group, axis_range(0, node.output().rank()))};
  if (node.get_int("rounds_input") != 0) {
    round_input(plan, storage, node.input(0), source, product);
  } else {
    product.left = contiguous_along(plan, storage.of(node.input(0)), node.input(0).rank() - 1);
  }

  // One row waits on memory, which serves a single stream best.
  const Size rows = product.rows();
  const Size is_many = is_less(1, rows);
  const auto add = [&] {
    product.splits = splits_of(machine, product);
    plan.add(tuned(plan, product));
  };
  plan.when(1 - is_many, add);
  plan.when(is_many, [&] {
    const bool is_large = machine.vector_registers >= 32 && !machine.is_gpu();
    // Integers need sums for a block beside those for the row.
    const bool has_one_sum = product.arithmetic == BlockArithmetic::floats;
    product.tile_rows = std::min<int64_t>(has_one_sum && is_large ? 8 : 4, rows.highest());
    product.tile_panels =
        std::min<int64_t>(is_large ? 3 : 2, product.weights.words.dims[0].number());
    const int64_t row_bytes = product.left.dims.back().number() * byte_width(product.left.dtype);
    if (machine.family().has_own_caches)
      product.blocks = ceil_div(rows, std::max<int64_t>(machine.l2_bytes / 4 / row_bytes, 32));
    add();
  });
}

void plan_block_gather(Plan& plan, Storage& storage, const Group& group) {
  const Node node = group.leader;
  plan.add(BlockGather{storage.of(node.input(0)), weights_of(plan, storage, node),
                       build_epilogue(plan, storage, group, axis_range(0, node.output().rank()))});
}

}  // namespace graft::kernelgen
