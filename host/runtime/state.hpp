// The tensors of a state, as embed/state.h has them.
#pragma once

#include "runtime/executor.hpp"

struct graft_state {
  graft_state(const std::shared_ptr<graft::host::Executor>& owner,
              std::span<const graft_carry> carries);

  void write(size_t index, const graft_tensor& tensor);
  void read(size_t index, graft_allocator allocator);
  graft::host::Carried& at(size_t index);

  std::shared_ptr<graft::host::Executor> executor;
  std::vector<graft::host::Carried> tensors;
  graft::host::Plan plan;
  std::shared_ptr<graft::host::Executor::Frame> frame;  // From its first run on.
};
