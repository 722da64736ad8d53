// The memory of one output, which a NumPy array views.
#pragma once

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <memory>
#include <mutex>

#include "graft/embed.hpp"

namespace graft::python {

class Block {
 public:
  Block() = default;
  Block(Block&&) = default;
  Block& operator=(Block&&) = delete;
  ~Block() {
    if (memory_.bytes && memory_.capacity >= kLeastKept && memory_.capacity <= kMostKept)
      Spares::instance().give(std::move(memory_));
  }

  // Null if there is no memory.
  void* allocate(size_t size) {
    size_ = size;
    if (size >= kLeastKept) memory_ = Spares::instance().take(size);
    if (size >= kLeastKept && data()) return data();
    const size_t alignment = size >= kHugePage ? kHugePage : GRAFT_ALIGNMENT;
    memory_.capacity = (std::max<size_t>(size, 1) + alignment - 1) / alignment * alignment;
    memory_.bytes.reset(std::aligned_alloc(alignment, memory_.capacity));
    if (data() && alignment == kHugePage) madvise(data(), memory_.capacity, MADV_HUGEPAGE);
    return data();
  }
  void* data() const { return memory_.bytes.get(); }
  size_t size() const { return size_; }

  Dims shape;

 private:
  static constexpr size_t kHugePage = size_t{2} << 20;
  static constexpr size_t kLeastKept = size_t{128} << 10;
  static constexpr size_t kMostKept = size_t{128} << 20;  // In all.

  struct Memory {
    std::unique_ptr<void, embed::detail::Releaser<std::free>> bytes;
    size_t capacity = 0;
  };

  // The C library returns large blocks to the system, and fresh pages cost more than most kernels.
  class Spares {
   public:
    // Never destroyed: arrays may outlive the module's statics.
    static Spares& instance() {
      static Spares& spares = *new Spares;
      return spares;
    }

    Memory take(size_t size) {
      const std::lock_guard lock(mutex_);
      const auto found = std::ranges::find_if(kept_, [&](const Memory& one) {
        return one.capacity >= size && one.capacity / 2 <= size;
      });
      if (found == kept_.end()) return {};
      Memory memory = std::move(*found);
      kept_.erase(found);
      total_ -= memory.capacity;
      return memory;
    }

    void give(Memory memory) {
      const std::lock_guard lock(mutex_);
      total_ += memory.capacity;
      kept_.push_front(std::move(memory));
      for (; total_ > kMostKept; kept_.pop_back()) total_ -= kept_.back().capacity;
    }

   private:
    Spares() {
      const auto unlock = [] { instance().mutex_.unlock(); };
      pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
    }

    std::mutex mutex_;
    std::deque<Memory> kept_;  // The latest first, which is the likeliest to be in a cache.
    size_t total_ = 0;
  };

  Memory memory_;
  size_t size_ = 0;
};

}  // namespace graft::python
