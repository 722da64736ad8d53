#include "runtime/signal.hpp"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>

namespace graft::host {
namespace {

using namespace std::chrono_literals;

// Waking a sleeper takes tens of microseconds. Most barriers open within the first time, and the
// next inference of a loop starts within the second.
constexpr auto kSpinTime = 30us;
constexpr auto kAwakeTime = 1ms;
constexpr int kSpinsBetweenClockReads = 32;

void relax_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

void futex(std::atomic<uint32_t>& word, int operation, uint32_t argument) {
  syscall(SYS_futex, &word, operation, argument, nullptr, nullptr, 0);
}

}  // namespace

// Both sides write one word and then read the other in sequentially consistent order, so either the
// sleeper sees the new value or this sees the sleeper.
void Signal::advance() {
  ++value_;
  if (sleepers_ > 0) futex(value_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void Signal::wait_past(uint32_t seen, const std::atomic<Patience>& patience) {
  if (value() != seen || comes_while_awake(seen, patience)) return;
  ++sleepers_;
  while (value_ == seen) futex(value_, FUTEX_WAIT_PRIVATE, seen);
  --sleepers_;
}

bool Signal::comes_while_awake(uint32_t seen, const std::atomic<Patience>& patience) const {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  for (Clock::duration waited{}; waited < kAwakeTime; waited = Clock::now() - start) {
    const Patience now = patience.load(std::memory_order_relaxed);
    if (now == Patience::none) return false;
    if (now == Patience::yield || waited >= kSpinTime) {
      sched_yield();
    } else {
      for (int i = 0; i < kSpinsBetweenClockReads && value() == seen; ++i) relax_processor();
    }
    if (value() != seen) return true;
  }
  return false;
}

}  // namespace graft::host
