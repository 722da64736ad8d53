// Waiting for another thread: quick when it comes soon, and cheap when it does not.
#pragma once

#include <atomic>
#include <cstdint>

namespace graft::host {

// Two cache lines, since processors fetch them in pairs.
inline constexpr size_t kNoFalseSharing = 128;

// How long a waiter stays awake before it sleeps in the kernel.
enum class Patience : uint8_t {
  none,
  yield,  // For more threads than CPUs, where spinning would hold up the one awaited.
  spin_then_yield,
};

// A counter that threads wait on. What was written before `advance` is visible after `wait_past`.
class alignas(kNoFalseSharing) Signal {
 public:
  uint32_t value() const { return value_.load(std::memory_order_acquire); }
  void advance();

  // Returns once the value differs from `seen`. Another thread may lower `patience` meanwhile.
  void wait_past(uint32_t seen, const std::atomic<Patience>& patience);

 private:
  bool comes_while_awake(uint32_t seen, const std::atomic<Patience>& patience) const;

  std::atomic<uint32_t> value_ = 0;
  std::atomic<uint32_t> sleepers_ = 0;
};

}  // namespace graft::host
