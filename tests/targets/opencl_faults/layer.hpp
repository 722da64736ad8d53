// A layer for the ICD loader, which passes calls on to the real driver, counts them, and fails
// some.
#pragma once

#include <atomic>
#include <climits>

namespace graft::test {

struct DriverWatch {
  // References to contexts, queues, memory, programs, kernels and events that are not released.
  std::atomic<int> held = 0;
  std::atomic<int> allocations = 0;
  std::atomic<int> creations = 0;  // Of all objects but events.
  std::atomic<int> builds = 0;
  std::atomic<int> uploads = 0;
  std::atomic<int> downloads = 0;
  std::atomic<int> waits = 0;
  std::atomic<int> unfinished = 0;  // Commands since the last wait.
  std::atomic<int> calls = 0;       // Those that create, build, enqueue or wait.

  // Adds an #error to each program's source.
  std::atomic<bool> breaks_builds = false;
  // With this many allocations made, the next ones fail.
  std::atomic<int> allocation_limit = INT_MAX;
  // The calls with these numbers fail: one alone is a passing fault, and all the rest a lost
  // device.
  std::atomic<int> first_failing_call = INT_MAX;
  std::atomic<int> last_failing_call = INT_MAX;
  // All calls succeed, but each event says that its command ended abnormally.
  std::atomic<bool> aborts_commands = false;
};

__attribute__((visibility("default"))) DriverWatch& driver_watch();

}  // namespace graft::test
