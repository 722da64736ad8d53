// Where the time of a run goes, kernel by kernel.
#pragma once

#include <chrono>
#include <map>
#include <optional>

#include "graft/embed.hpp"
#include "inspect/json.hpp"

namespace graft::inspect {

// It is CLOCK_MONOTONIC, which the runtimes' events are on.
using Clock = std::chrono::steady_clock;

// Interpolates between neighbours, so 0.5 gives the median. `values` is not empty.
double quantile(std::vector<double> values, double fraction);

// Both are 0 for a kernel that is too short for the clock to see.
double ratio(double amount, double whole);
double billions_per_second(double amount, double milliseconds);

class Profile {
 public:
  // `run` does one inference with those options.
  Profile(const embed::Model& model, const std::function<void(const embed::RunOptions&)>& run,
          int64_t run_count);

  // The members "kernels", in the order in which they run, and "peak_gflops".
  Json json() const;
  size_t backend_count() const { return peak_gflops_.size(); }

  // In Chrome's trace event format.
  Json trace() const;

 private:
  struct Span {
    uint64_t start_ns;
    uint64_t duration_ns;
  };

  struct Kernel {
    std::string name;
    std::string backend;
    std::string sources;
    uint64_t flops;
    uint64_t bytes;
    uint64_t peak_multiple = 1;
    std::vector<Span> spans;
    std::vector<double> idle_shares;
  };

  std::vector<Kernel> kernels_;
  std::vector<Span> runs_;
  std::map<std::string, std::optional<double>> peak_gflops_;  // By backend.
};

}  // namespace graft::inspect
