// Runs a program. Any number of threads may do so at once, and a run allocates only for
// shapes that are larger than those before.
#pragma once

#include <list>

#include "runtime/loaded_partition.hpp"
#include "runtime/plan.hpp"
#include "runtime/sizes.hpp"

namespace graft::host {

inline size_t thread_count_of(const PassContext& context) {
  const int64_t threads = context.get<int64_t>("threads");
  return threads > 0 ? threads : usable_cpu_count();
}

class Executor {
 public:
  // Loads the partitions, and opens the devices that are not among `opened`. `context` and
  // `program` outlive it.
  Executor(const PassContext& context, const Program& program, size_t thread_count,
           const OpenDevices& opened = {});
  ~Executor();

  void run(const graft_run_options& options);
  double measure_peak(std::string_view backend) const;

 private:
  class Frame;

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

  Plan plan_;
  std::vector<Agendum> agenda_;
  std::mutex mutex_;
};

}  // namespace graft::host
