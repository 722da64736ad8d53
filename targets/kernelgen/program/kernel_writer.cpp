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
  const auto [known, is_new] = pointers_.try_emplace({tensor.buffer, tensor.offset, tensor.dtype});
  if (is_new) {
    const Buffer& buffer = program_.buffers()[tensor.buffer];
    const int64_t width = buffer.stored_width(tensor.dtype);
    known->second = add_memory({buffer.is_image ? Memory::Kind::image : Memory::Kind::argument,
                                std::ssize(launch_.arguments), buffer.holds_halves},
                               tensor.dtype);
    launch_.arguments.push_back({tensor.buffer, tensor.offset * width});
    launch_.bytes += tensor.bytes() / byte_width(tensor.dtype) * width;
  }
  return known->second;
}

void KernelWriter::parallel(int64_t items, int64_t item_cost, const LoopBody& body) {
  if (machine().is_gpu()) {
    launch_.tasks = items;
    if (items > 0) body(items == 1 ? Expr(0) : task());
    return;
  }
  const int64_t per_task =
      std::max(ceil_div(kLeastTaskCost, std::max<int64_t>(1, item_cost)),
               items / (kTasksPerThread * std::max<int64_t>(2, machine().threads)));
  launch_.tasks = ceil_div(items, per_task);
  if (launch_.tasks <= 1) return loop(items, body);
  const Expr first = task() * per_task;
  loop(first, items % per_task == 0 ? first + per_task : at_most(first + per_task, items), body);
}

void KernelWriter::vector_loop(int64_t extent, int64_t lanes,
                               const std::function<void(const Expr&, int64_t)>& body) {
  if (extent == 0) return;
  const int64_t width = std::min(lanes, extent);
  shared_loop(ceil_div(extent, width),
              [&](const Expr& vector) { body(overlapped_start(vector, width, extent), width); });
}

void KernelWriter::shared_loop(int64_t count, const LoopBody& body) {
  loop(ceil_div(count, workers()), [&](const Expr& round) {
    const Expr index = round * workers() + worker();
    when(count % workers() == 0 ? Expr(1) : index < count, [&] { body(index); });
  });
}

void KernelWriter::launch(std::string name, int64_t flops) {
  if (launch_.tasks == 0) return;
  launch_.name = std::move(name);
  launch_.flops = flops;
  program_.add_launch(take_kernel(), std::move(launch_));
}

std::string shape_name(const Dims& dims) {
  std::string name;
  for (const int64_t extent : dims) name += concat(name.empty() ? "" : "x", extent);
  return name.empty() ? "scalar" : name;
}

}  // namespace graft::kernelgen
