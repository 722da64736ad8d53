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
    known->second =
        add_memory({Memory::Kind::argument, std::ssize(launch_.arguments)}, tensor.dtype);
    launch_.arguments.push_back({tensor.buffer, tensor.offset * byte_width(tensor.dtype)});
    launch_.bytes += tensor.bytes();
  }
  return known->second;
}

void KernelWriter::parallel(int64_t items, int64_t item_cost, const LoopBody& body) {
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
  loop(ceil_div(extent, width),
       [&](const Expr& vector) { body(overlapped_start(vector, width, extent), width); });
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
