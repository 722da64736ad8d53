// Runs an `if` or a `loop`, whose bodies are programs of their own.
#pragma once

#include <array>

#include "runtime/executor.hpp"

namespace graft::host {

// It serves one run at a time, and allocates only for results that are larger than any before.
class ControlFlow {
 public:
  // All arguments outlive it.
  ControlFlow(const Partition& partition, std::list<Executor>& bodies);

  // The results are in host memory, and last until the next call.
  std::span<const graft_tensor> run(std::span<const graft_tensor> operands,
                                    const graft_run_options& options);

 private:
  struct Results {
    std::vector<graft_tensor> tensors;
    std::vector<Dims> shapes;
    std::vector<std::vector<std::byte>> elements;
  };

  // A state that the body only appends to. The body gets it without rows, and so copies none.
  struct Collection {
    size_t operand;
    int64_t rows = 0;
    Dims shape;
    std::vector<std::byte> elements;
  };

  void collect();
  std::span<const graft_tensor> run_loop(std::span<const graft_tensor> operands,
                                         graft_run_options options);
  static std::span<const graft_tensor> run_body(Executor& body,
                                                std::span<const graft_tensor> inputs,
                                                graft_run_options options, Results& results);

  const Partition& partition_;
  std::list<Executor>& bodies_;
  std::vector<graft_tensor> arguments_;
  std::vector<Collection> collections_;
  std::array<Results, 2> results_;  // A step of a loop reads one and writes the other.
};

}  // namespace graft::host
