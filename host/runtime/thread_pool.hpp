// The process's one pool of threads, which runtimes borrow as threads.h describes.
#pragma once

#include <cstddef>

#include "graft/threads.h"
#include "support/machine.hpp"

namespace graft::host {

// A model's right to teams of up to `count` threads. The pool grows to the largest such count.
class TeamSource : public graft_threads {
 public:
  explicit TeamSource(size_t count);
  size_t count() const { return count_; }

 private:
  size_t count_;
};

// Sends idle workers to sleep at once, to leave the CPUs to a runtime's own threads.
void park_idle_workers();

}  // namespace graft::host
