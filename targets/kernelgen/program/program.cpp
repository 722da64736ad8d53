#include "kernelgen/program/program.hpp"

#include <algorithm>
#include <utility>

#include "kernelgen/program/arena.hpp"

namespace graft::kernelgen {

void Program::add_launch(Kernel kernel, Launch launch) {
  launch.kernel = kernels_->add(std::move(kernel), launch.data);
  launch.sources = sources_;
  launch.tasks *= is_run_;
  launches_.push_back(std::move(launch));
}

Size Program::scratch_bytes() const {
  Sizes distinct;
  for (const Launch& launch : launches_) {
    const Size& bytes = launch.scratch_bytes;
    if (std::ranges::find(distinct, bytes) == distinct.end()) distinct.push_back(bytes);
  }
  Size most = 0;
  for (const Size& bytes : distinct) most = larger(most, bytes);
  return most;
}

void Program::finish(const std::function<int64_t(const Buffer&)>& place_weights) {
  std::vector<int64_t> uses_left(buffers_.size());
  for (Launch& launch : launches_) {
    std::ranges::move(kernels_->sizes_for(launch.kernel, launch.data),
                      std::back_inserter(launch.sizes));
    for (const Argument& argument : launch.arguments) ++uses_left[argument.buffer];
  }
  Arena arena;
  OpenArena open_arena;
  std::map<BufferId, size_t> slots;
  for (const Launch& launch : launches_) {
    for (const Argument& argument : launch.arguments) {
      Buffer& buffer = buffers_[argument.buffer];
      if (std::exchange(buffer.is_used, true)) continue;
      if (buffer.space == Space::arena && buffer.bytes.is_fixed()) {
        buffer.place = arena.allocate(buffer.bytes.number());
      } else if (buffer.space == Space::arena) {
        slots[argument.buffer] = open_arena.allocate(buffer.bytes);
      }
      if (buffer.space == Space::weights) buffer.place = place_weights(buffer);
    }
    for (const Argument& argument : launch.arguments) {
      const Buffer& buffer = buffers_[argument.buffer];
      if (--uses_left[argument.buffer] > 0 || buffer.space != Space::arena) continue;
      if (buffer.bytes.is_fixed()) {
        arena.release(buffer.place.number(), buffer.bytes.number());
      } else {
        open_arena.release(slots.at(argument.buffer));
      }
    }
  }
  const Sizes starts = open_arena.starts(arena.bytes());
  for (const auto& [buffer, slot] : slots) buffers_[buffer].place = starts[slot];
  arena_bytes_ = starts.back();
}

}  // namespace graft::kernelgen
