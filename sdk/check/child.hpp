// Checks run in a child process, since a plugin may crash or hang, and report to their parent.
#pragma once

#include <atomic>
#include <functional>
#include <nlohmann/json.hpp>

#include "check/check.hpp"

namespace graft::check {

using Json = nlohmann::ordered_json;

// The child's end.
class Reporter {
 public:
  explicit Reporter(int pipe) : pipe_(pipe) {}

  // Starts the clock. If the process dies or hangs from here on, `step` is the finding, with what
  // happened put before its message.
  void begin(const Finding& step, double seconds) const;
  void report(const Finding& finding) const;

 private:
  void send(const Finding& finding, double seconds) const;

  int pipe_;
};

// Forks, so this process must have no other thread. `take` gets each finding as it comes.
void run_in_child(const std::function<void(const Reporter&)>& work,
                  const std::function<void(const Finding&)>& take,
                  const std::atomic<bool>& cancelled);

}  // namespace graft::check
