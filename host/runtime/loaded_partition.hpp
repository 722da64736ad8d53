// A partition in its runtime. runtime.h states what each function does; here they throw.
#pragma once

#include "artifact/program.hpp"
#include "graft/embed/model.h"
#include "runtime/device.hpp"
#include "runtime/thread_pool.hpp"

namespace graft::host {

struct Arguments {
  std::vector<graft_tensor> inputs;
  std::vector<graft_tensor> outputs;
  std::vector<int64_t> symbols;
};

class LoadedPartition {
 public:
  // All arguments outlive it. `device` is null for a runtime in the host's memory.
  LoadedPartition(const PassContext& context, const Extension& runtime, const Partition& partition,
                  const TeamSource& threads, const Device* device);
  LoadedPartition(const LoadedPartition&) = delete;
  LoadedPartition& operator=(const LoadedPartition&) = delete;
  ~LoadedPartition();

  const std::string& backend() const { return runtime_.name(); }

  Loan create_state() const;
  void run(void* state, const Arguments& arguments, const graft_run_options& options) const;
  void conclude(void* state, const Arguments& arguments, const graft_run_options& options) const;
  double measure_peak() const;
  bool may_tie(size_t in, size_t out) const {
    return table_.may_tie && table_.may_tie(handle_, in, out);
  }

 private:
  void call_with_run(decltype(graft_runtime::run) function, void* state, const Arguments& arguments,
                     const graft_run_options& options) const;

  const PassContext& context_;
  const Extension& runtime_;
  const TeamSource& threads_;
  graft_runtime table_;
  void* handle_ = nullptr;
};

}  // namespace graft::host
