#include "clml/runtime/memory_plan.hpp"

namespace graft::clml {
namespace {

class Buffers {
 public:
  // The smallest free one that is large enough, or else the largest, which grows.
  size_t take(uint64_t bytes) {
    if (free_.empty()) {
      sizes_.push_back(bytes);
      return sizes_.size() - 1;
    }
    const auto fitting = free_.lower_bound(bytes);
    const size_t index =
        free_.extract(fitting == free_.end() ? std::prev(fitting) : fitting).mapped();
    sizes_[index] = std::max(sizes_[index], bytes);
    return index;
  }
  void give_back(size_t index) { free_.emplace(sizes_[index], index); }
  const std::vector<uint64_t>& sizes() const { return sizes_; }

 private:
  std::vector<uint64_t> sizes_;
  std::multimap<uint64_t, size_t> free_;
};

}  // namespace

MemoryPlan plan_memory(const Schedule& schedule, std::span<const uint64_t> scratch_bytes) {
  const size_t count = schedule.calls.size();
  std::vector<size_t> last_calls(schedule.stores.size());
  for (size_t i = 0; i < count; ++i) {
    for (const Placed& input : schedule.calls[i].inputs) last_calls[input.store] = i;
    last_calls[schedule.calls[i].output.store] = i;
  }

  std::vector<std::vector<size_t>> freed_after(count);
  Buffers buffers;
  MemoryPlan plan{.store_buffers = std::vector<std::optional<size_t>>(schedule.stores.size()),
                  .scratch_buffers = std::vector<std::optional<size_t>>(count)};
  for (size_t i = 0; i < count; ++i) {
    const size_t written = schedule.calls[i].output.store;
    const Store& store = schedule.stores[written];
    if (store.kind == Store::Kind::temporary && !plan.store_buffers[written])
      plan.store_buffers[written] =
          freed_after[last_calls[written]].emplace_back(buffers.take(store.bytes));
    if (scratch_bytes[i] > 0)
      plan.scratch_buffers[i] = freed_after[i].emplace_back(buffers.take(scratch_bytes[i]));
    for (const size_t buffer : freed_after[i]) buffers.give_back(buffer);
  }
  plan.buffer_bytes = buffers.sizes();
  return plan;
}

}  // namespace graft::clml
