#include "tuning/cache_sweep.hpp"

#include <unistd.h>

#include <algorithm>
#include <span>
#include <vector>

#include "runtime/thread_pool.hpp"

namespace graft::host {
namespace {

// Past twice the largest cache, more changes nothing.
uint64_t most_useful_bytes() {
  constexpr int64_t kSmallCache = 2 << 20;
  static const int64_t largest = std::max<int64_t>(
      {kSmallCache, sysconf(_SC_LEVEL2_CACHE_SIZE), sysconf(_SC_LEVEL3_CACHE_SIZE)});
  return 2 * static_cast<uint64_t>(largest);
}

void read_share(void* data, const graft_team* team) {
  const auto& all = *static_cast<std::span<const volatile char>*>(data);
  const size_t share = all.size() / team->count;
  for (size_t at = 0; at < share; at += GRAFT_ALIGNMENT) {
    [[maybe_unused]] const char read = all[(team->index * share) + at];
  }
}

}  // namespace

void sweep_caches(uint64_t bytes, size_t thread_count) {
  // It is kept, as faulting it in would take longer than a trial.
  static std::vector<char> ballast;
  bytes = std::min(bytes, most_useful_bytes());
  if (ballast.size() < bytes) ballast.resize(bytes, 1);
  std::span<const volatile char> all(ballast.data(), bytes);
  const TeamSource threads(thread_count);
  threads.run_region(&threads, read_share, &all);
}

}  // namespace graft::host
