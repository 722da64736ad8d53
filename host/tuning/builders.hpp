// Builds candidates in worker processes, several at once.
#pragma once

#include <list>
#include <set>
#include <variant>

#include "choices/task.hpp"
#include "worker/process.hpp"

namespace graft::host {

// An artifact, or why there is none.
using Built = std::variant<Constant, Error>;

class Builders {
 public:
  Builders(const PassContext& context, graft_cancellation cancellation, bool runs_here);

  size_t count() const { return workers_.size(); }
  SymbolValues sizes;  // That candidates for open dimensions are to run at.

  // In the order of `configs`. Throws only if it is cancelled.
  std::vector<Built> build(const Task& task, const std::vector<Configuration>& configs);

 private:
  struct Worker {
    explicit Worker(const PassContext& context) : process(context) {}
    WorkerProcess process;
    std::set<std::string> known_keys;  // Of the tasks whose graphs it has.
  };

  Built build_on(Worker& worker, const Task& task, const Configuration& config) const;

  TimeLimit limit_;
  graft_cancellation cancellation_;
  bool runs_here_;
  std::list<Worker> workers_;
};

// The worker's service.
inline constexpr std::string_view kBuildService = "build";
Service build_service();

}  // namespace graft::host
