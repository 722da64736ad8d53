// The programs of one or more partitions, which share their kernels and their weights.
#pragma once

#include <deque>

#include "kernelgen/plan/plan.hpp"
#include "kernelgen/program/program.hpp"

namespace graft::kernelgen {

// Borrows the graphs' constants.
class Module {
 public:
  explicit Module(std::span<const Plan> plans);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  // One for each plan.
  const std::deque<Program>& programs() const { return programs_; }
  const std::vector<Kernel>& kernels() const { return kernels_; }
  // Each once, in the order of their use, so that an inference reads them from front to back.
  const std::vector<const Buffer*>& weights() const { return weights_; }
  int64_t weight_bytes() const { return weight_bytes_; }

  // For people: the launches, and the kernels in the loop IR.
  std::string print_launches() const;
  std::string print_kernels() const;

 private:
  KernelTable table_;
  std::deque<Program> programs_;
  std::vector<Kernel> kernels_;
  std::vector<const Buffer*> weights_;
  int64_t weight_bytes_ = 0;
};

}  // namespace graft::kernelgen
