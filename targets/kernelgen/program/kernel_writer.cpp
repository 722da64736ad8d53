#include "kernelgen/program/kernel_writer.hpp"

#include <algorithm>

namespace graft::kernelgen {
namespace {

// Below this many vector operations, handing a task to a thread costs more than it saves.
constexpr int64_t kLeastTaskCost = 2048;
// Enough for a thread that finishes early to take over a fair part of another's share.
constexpr int64_t kTasksPerThread = 32;

}  // namespace

Pointer KernelWriter::pointer(const Tensor& tensor) {
  const Buffer& buffer = program_.buffers()[tensor.buffer];
  const int64_t width = buffer.stored_width(tensor.dtype);
  const Size offset = tensor.offset * width;
  for (size_t i = 0; i < pointers_.size(); ++i) {
    const Argument& known = launch_.arguments[i];
    if (known.buffer == tensor.buffer && known.byte_offset == offset &&
        pointers_[i].dtype() == tensor.dtype)
      return pointers_[i];
  }
  const Memory memory{buffer.is_image ? Memory::Kind::image : Memory::Kind::argument,
                      std::ssize(pointers_), buffer.holds_halves};
  launch_.arguments.push_back({tensor.buffer, offset});
  launch_.bytes += tensor.bytes() / byte_width(tensor.dtype) * width;
  return pointers_.emplace_back(add_memory(memory, tensor.dtype));
}

void KernelWriter::parallel(const Size& items, const Size& item_cost, const LoopBody& body) {
  if (machine().family().has_thread_per_item) {
    launch_.tasks = items;
    if (items != 0) body(items == 1 ? Expr(0) : task());
    return;
  }
  const Size per_task = larger(ceil_div(kLeastTaskCost, item_cost),
                               items / (kTasksPerThread * std::max<int64_t>(2, machine().threads)));
  launch_.tasks = ceil_div(items, per_task);
  if (launch_.tasks.highest() <= 1) return loop(items, body);
  const Expr first = task() * per_task;
  loop(first, items % per_task == 0 ? first + per_task : at_most(first + per_task, items), body);
}

void KernelWriter::parallel_vectors(const Size& lines, const Size& vectors, const Size& vector_cost,
                                    const std::function<void(const Expr&, const Expr&)>& body) {
  const int64_t most =
      std::clamp<int64_t>(4 * kLeastTaskCost / std::max<int64_t>(vector_cost.typical(), 1), 1,
                          machine().family().most_map_vectors);
  const Size even = ceil_div(vectors, ceil_div(vectors, most));
  const Tiling pieces(vectors, even.is_fixed() ? even.number() : most, Tiling::Edge::overhang);
  parallel(lines * pieces.tiles(), smaller(pieces.tile(), vectors) * vector_cost,
           [&](const Expr& item) {
             const Expr line = item / pieces.tiles();
             const Span piece = pieces[item % pieces.tiles()];
             loop(piece.first, piece.first + piece.held(),
                  [&](const Expr& vector) { body(line, vector); });
           });
}

void KernelWriter::shared_loop(const Size& count, const LoopBody& body) {
  loop(ceil_div(count, workers()), [&](const Expr& round) {
    const Expr index = round * workers() + worker();
    when(count % workers() == 0 ? Expr(1) : index < count, [&] { body(index); });
  });
}

void KernelWriter::vector_at(const Expr& number, const Size& extent, int64_t lanes,
                             const VectorBody& body) {
  cover_vector(number, extent, lanes, !machine().has_exclusive_stores, body);
}

void KernelWriter::cover_vector(const Expr& number, const Size& extent, int64_t lanes,
                                bool may_overlap, const VectorBody& body) {
  if (extent.is_fixed()) lanes = std::clamp<int64_t>(extent.number(), 1, lanes);
  if ((extent.is_fixed() && may_overlap) || extent % lanes == 0)
    return body(Tiling(extent, lanes)[number].first, lanes);
  if (extent.is_fixed()) {
    const int64_t whole = extent.number() / lanes;
    when(number < whole, [&] { body(number * lanes, lanes); });
    return when(number >= whole, [&] { body(whole * lanes, extent.number() % lanes); });
  }
  const Expr first = number * lanes;
  const Expr left = Expr(extent) - first;
  when(left >= lanes, [&] { body(first, lanes); });
  when(left < lanes, [&] { masked(lanes, left, [&] { body(first, lanes); }); });
}

void KernelWriter::vector_loop(const Size& extent, int64_t lanes, const VectorBody& body) {
  shared_loop(ceil_div(extent, lanes), [&](const Expr& number) {
    cover_vector(number, extent, lanes, workers() == 1, body);
  });
}

Expr KernelWriter::foreign_cells(const Span& tile, const Expr& i) const {
  if (!machine().has_exclusive_stores || (i.is_known() ? i.number() : 0) >= tile.most_shared)
    return 0;
  return tile.fresh - tile.first - i;
}

void KernelWriter::store_own(const Pointer& to, const Expr& value, const Expr& foreign,
                             const Size& stride) {
  const int64_t lanes = value.lanes();
  when(foreign <= 0, [&] { to.store(value, stride); });
  if (lanes == 1) return;
  when(foreign > 0, [&] {
    const Pointer staged = local(to.dtype(), lanes);
    staged.store(value);
    loop(foreign, lanes,
         [&](const Expr& lane) { (to + lane * stride).store((staged + lane).load()); });
  });
}

Expr KernelWriter::partial_vector(const Size& count, Type type, const Expr& fill,
                                  const std::function<Expr(int64_t lanes)>& term) {
  const auto lanes_of = [&](int64_t lanes) { return splat(cast(term(lanes), type.dtype), lanes); };
  if (count == 0) return constant(type, fill);
  if (count.is_fixed()) return widen(lanes_of(count.number()), type.lanes, fill);
  const Variable vector = variable(type, fill);
  when(count > 0, [&] {
    masked(type.lanes, count,
           [&] { vector.set(select(lanes_below(count, type.lanes), lanes_of(type.lanes), fill)); });
  });
  return vector.get();
}

void KernelWriter::launch(std::string name, const Size& flops, DType factors) {
  if (launch_.tasks == 0) return;
  launch_.name = std::move(name);
  launch_.sizes = sizes();
  launch_.scratch_bytes = scratch_bytes();
  launch_.flops = flops;
  launch_.peak_multiple = machine().products_in_lane(factors);
  program_.add_launch(take_kernel(), std::move(launch_));
}

}  // namespace graft::kernelgen
