// Runs a program. Any number of threads may do so at once, and a run allocates only for
// shapes that are larger than those before.
#pragma once

#include <list>

#include "graft/embed/state.h"
#include "runtime/loaded_partition.hpp"
#include "runtime/plan.hpp"
#include "runtime/sizes.hpp"

namespace graft::host {

inline size_t thread_count_of(const PassContext& context) {
  const int64_t threads = context.get<int64_t>("threads");
  return threads > 0 ? threads : usable_cpu_count();
}

struct Memory {
  Loan loan;
  void* address = nullptr;
  size_t size = 0;
};

// A tensor of a state. A run reads `held`, and writes `spare` unless the two ports are tied.
struct Carried : Carry {
  bool may_tie = false;
  Type type;
  Memory held;
  Memory spare;

  graft_tensor tensor() const {
    if (!held.loan) throw usage_error("a tensor of the state has not been written");
    return {held.address,     GRAFT_MEMORY_HOST, 0, static_cast<int32_t>(type.shape.size()),
            to_c(type.dtype), type.shape.data()};
  }
};

// Throws unless a caller's tensor suits the port. Open extents are left for the run to check.
void check_tensor(const graft_tensor& given, std::string_view role, const Port& port,
                  const Tensor& expected);

class Executor {
 public:
  // Loads the partitions, and opens the devices that are not among `opened`. `context` and
  // `program` outlive it.
  Executor(const PassContext& context, const Program& program, size_t thread_count,
           const OpenDevices& opened = {});
  ~Executor();

  void run(const graft_run_options& options);
  double measure_peak(std::string_view backend) const;
  Carried find_home(const Carry& ports) const;

  class Frame;

 private:
  friend graft_state;

  Memory allocate(DeviceId device, size_t size) const;
  DeviceId prepare(const Extension& runtime, const OpenDevices& opened);
  DeviceId open_device(const std::string& name, const OpenDevices& opened);
  void drain_devices() const;
  void check_arguments(const graft_run_options& options) const;

  const PassContext& context_;
  const Program& program_;
  TeamSource threads_;
  // Each of these has to go before the one above it.
  std::vector<std::shared_ptr<const Device>> devices_;
  std::list<LoadedPartition> partitions_;
  std::list<std::list<Executor>> bodies_;  // For each partition that has any.
  std::list<Frame> idle_frames_;

  std::vector<DeviceId> places_;  // Of each partition.
  Plan plan_;
  std::vector<Agendum> agenda_;
  std::mutex mutex_;
};

}  // namespace graft::host
