#include "kernelgen/plan/caches.hpp"

#include <bit>

#include "kernelgen/plan/copies.hpp"
#include "kernelgen/plan/gpu_knobs.hpp"

namespace graft::kernelgen {

void plan_append(Plan& plan, Storage& storage, Node node) {
  const Tensor past = storage.of(node.input(0));
  const Tensor present = storage.allocate(node.output(), axis_range(0, 4));
  const auto is_whole = [&](const Tensor& tensor, Space space) {
    const Buffer& buffer = plan.buffers.all()[tensor.buffer];
    return buffer.space == space &&
           buffer.bytes == round_up(tensor.count() * byte_width(tensor.dtype), kCacheLine) &&
           is_same_view(tensor,
                        Tensor::dense(tensor.buffer, tensor.dtype, tensor.dims, axis_range(0, 4)));
  };
  plan.add(Append{past, storage.of(node.input(1)), storage.of(node.input(2)), present,
                  is_whole(past, Space::input) && is_whole(present, Space::output)});
}

void plan_cached_attention(Plan& plan, Storage& storage, Node node, const Epilogue& epilogue) {
  // Their transposes fill half of a first-level cache at a depth of 64.
  constexpr int64_t kChunkKeys = 64;
  const Machine& machine = plan.machine();
  const auto operand = [&](size_t index) {
    return contiguous_along(plan, storage.of(node.input(index)), 3);
  };
  CachedAttention work{.queries = operand(0),
                       .keys = operand(1),
                       .values = operand(2),
                       .starts = storage.of(node.input(3)),
                       .ends = storage.of(node.input(4)),
                       .sinks = storage.of(node.input(5)),
                       .scale = node.get_float("scale"),
                       .softcap = node.get_float("softcap"),
                       .is_causal = node.get_int("causal") != 0,
                       .window = node.get_int("window"),
                       .epilogue = epilogue};
  const Sizes& dims = work.queries.dims;
  const Size& length = work.keys.dims[2];
  if (node.input(6))
    work.bias = storage.of(node.input(6)).broadcast({dims[0], dims[1], dims[2], length});
  const int64_t depth = dims[3].number();
  const auto choose_tiles = [&](int64_t rows, int64_t keys) {
    const AttentionKnobs knobs = choose_attention(machine, {rows, keys, depth, depth});
    work.score_tile = knobs.scores;
    work.value_tile = knobs.values;
    // Values are read where they lie, so no vector may reach past a row.
    TileShape& tile = work.value_tile;
    tile.lanes = std::min(tile.lanes, static_cast<int64_t>(std::bit_floor<uint64_t>(depth)));
    tile.columns = tile.columns / tile.lanes * tile.lanes;
  };

  const Size has_many_steps = is_less(1, dims[2]);
  if (machine.family().has_thread_per_item) {
    const auto add_for = [&](int64_t rows) {
      work.team = choose_attention_team(machine, (dims[0] * work.keys.dims[1]).typical(),
                                        {rows, length.typical(), depth, depth});
      plan.add(work);
    };
    plan.when(has_many_steps, [&] { add_for(dims[2].typical() * work.group()); });
    return plan.when(1 - has_many_steps, [&] { add_for(1); });
  }
  plan.when(has_many_steps, [&] {
    choose_tiles(840, 192);
    // Later steps have more keys, so there are enough parts for a thread to take over some.
    work.parts =
        machine.threads == 1 ? 1 : ceil_div(8 * machine.threads, dims[0] * work.keys.dims[1]);
    plan.add(work);
  });
  // One step has too few heads for the threads, so they share out the keys.
  plan.when(1 - has_many_steps, [&] {
    choose_tiles(work.group(), kChunkKeys);
    work.parts = 1;
    work.chunk = round_up(kChunkKeys, work.score_tile.columns);
    work.partial = plan.buffers.add_temporary(
        DType::f32,
        {dims[0], dims[1], ceil_div(length, work.chunk), round_up(depth + 2, kCacheLine / 4)});
    plan.add(work);
  });
}

}  // namespace graft::kernelgen
