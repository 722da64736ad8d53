// Deals a step's tasks to a team. Each thread has a contiguous share, so that it meets the same
// rows from one layer to the next and finds them in its own cache. One that is done helps the
// others.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "graft/runtime.hpp"

namespace graft::cpu {

class TaskShares {
 public:
  explicit TaskShares(size_t threads) : shares_(threads) {}

  // Before each parallel region.
  void reset() {
    for (Share& share : shares_) share.taken[0].count.store(0, std::memory_order_relaxed);
  }

  // Every thread of the team calls this with the same `round`, which counts up from 0, and there is
  // a barrier between one round and the next.
  template <class Body>
  void run(const Team& team, size_t round, int64_t tasks, const Body& body) {
    // Rounds take turns with two counters, so that one is cleared while the other is in use.
    shares_[team.index()].taken[(round + 1) % 2].count.store(0, std::memory_order_relaxed);
    for (uint32_t turn = 0; turn < std::min(team.count(), kMostSharesTried); ++turn) {
      const uint32_t owner = (team.index() + turn) % team.count();
      const int64_t first = tasks * owner / team.count();
      const int64_t size = tasks * (owner + 1) / team.count() - first;
      std::atomic<uint64_t>& taken = shares_[owner].taken[round % 2].count;
      // The owner works from the front and helpers from the back, which keeps both runs contiguous.
      const bool is_own = turn == 0;
      while (true) {
        const uint64_t before = taken.fetch_add(is_own ? 1 : kFromBack, std::memory_order_relaxed);
        const auto front = static_cast<int64_t>(before % kFromBack);
        const auto back = static_cast<int64_t>(before / kFromBack);
        if (front + back >= size) break;
        body(first + (is_own ? front : size - 1 - back));
      }
    }
  }

 private:
  static constexpr uint64_t kFromBack = uint64_t{1} << 32;
  // In a large team, asking everyone would cost more than it gains.
  static constexpr uint32_t kMostSharesTried = 4;

  struct alignas(128) Counter {
    std::atomic<uint64_t> count = 0;
  };
  struct Share {
    std::array<Counter, 2> taken;
  };

  std::vector<Share> shares_;
};

}  // namespace graft::cpu
