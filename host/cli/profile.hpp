// Where the time of a run goes, kernel by kernel.
#pragma once

#include <chrono>
#include <map>
#include <optional>

#include "inference.hpp"
#include "json.hpp"

namespace graft::cli {

// It is CLOCK_MONOTONIC, which the runtimes' events are on.
using Clock = std::chrono::steady_clock;

// Interpolates between neighbours, so 0.5 gives the median. `values` is not empty.
double quantile(std::vector<double> values, double fraction);

class Profile {
 public:
  Profile(const embed::Model& model, Inference& inference, int64_t run_count);

  // The members "kernels", in the order in which they run, and "peak_gflops".
  Json json() const;
  std::string table() const;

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
  };

  std::vector<Kernel> kernels_;
  std::vector<Span> runs_;
  std::map<std::string, std::optional<double>> peak_gflops_;  // By backend.
};

}  // namespace graft::cli
