// A search strategy's instance. search.h states what each function does; here they throw.
#pragma once

#include "choices/task.hpp"
#include "graft/search.h"

namespace graft::host {

class Strategy {
 public:
  // All arguments outlive it.
  Strategy(const PassContext& context, const Extension& extension, graft_cancellation cancellation,
           const Space& space, uint64_t seed)
      : context_(context),
        extension_(extension),
        cancellation_(cancellation),
        space_(space),
        table_(extension.table<graft_search>()) {
    call().run(table_.create, table_.data, &space, seed, &instance_);
  }
  Strategy(const Strategy&) = delete;
  Strategy& operator=(const Strategy&) = delete;
  ~Strategy() { table_.destroy(instance_); }

  std::vector<Configuration> propose(size_t most) {
    const size_t width = space_.knob_count;
    Configuration all(most * width);
    uint64_t count = 0;
    call().run(table_.propose, instance_, most, all.data(), &count);
    if (count > most) throw internal_error("it proposed more than it was asked for");
    std::vector<Configuration> configs;
    for (const uint32_t* first = all.data(); configs.size() < count; first += width) {
      if (!space_.is_in_range(first)) throw internal_error("it proposed a value that no knob has");
      configs.emplace_back(first, first + width);
    }
    return configs;
  }

  void observe(const Configuration& config, graft_code code, double milliseconds) {
    const graft_observation seen{sizeof seen, config.data(), code, milliseconds};
    const graft_observation* const list = &seen;
    call().run(table_.observe, instance_, &list, 1);
  }

 private:
  Call call() const { return {context_, extension_, cancellation_}; }

  const PassContext& context_;
  const Extension& extension_;
  graft_cancellation cancellation_;
  const Space& space_;
  graft_search table_;
  void* instance_ = nullptr;
};

}  // namespace graft::host
