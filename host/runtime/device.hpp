// Open devices. device.h states what each function does; here they throw.
#pragma once

#include <atomic>

#include "context/call.hpp"

namespace graft::host {

// Memory or a state of a plugin's, which goes back to it in the end.
using Loan = std::shared_ptr<void>;

class Device {
 public:
  Device(PassContext context, Extension extension)
      : context_(std::move(context)),
        extension_(std::move(extension)),
        table_(extension_.table<graft_device>()) {
    call(table_.open, table_.data, &instance_);
  }
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device() { table_.close(instance_); }

  const std::string& name() const { return extension_.name(); }
  const graft_device& table() const { return table_; }
  void* instance() const { return instance_; }

  Loan allocate(size_t size) const {
    void* buffer = nullptr;
    call(table_.allocate, instance_, size, &buffer);
    return {buffer, [this](void* lent) { table_.release(instance_, lent); }};
  }
  void upload(void* buffer, const void* source, size_t size) const {
    call(table_.upload, instance_, buffer, 0, graft_bytes{source, size});
  }
  void download(void* buffer, void* target, size_t size) const {
    call(table_.download, instance_, buffer, 0, target, size);
  }

  // Concurrent runs share the queue, so any of them may be told of another's failure. Each notes
  // this count when it starts, and fails if there have been more by the time that it has finished.
  uint64_t failure_count() const { return failure_count_; }
  void finish(uint64_t earlier_failures) const {
    const std::lock_guard lock(mutex_);
    try {
      call(table_.finish, instance_);
    } catch (const Error& error) {
      last_failure_ = error;
      ++failure_count_;
    }
    if (failure_count_ != earlier_failures) throw *last_failure_;
  }

  void transfer_now(auto transfer, void* buffer, void* host, size_t size) const {
    const uint64_t earlier = failure_count();
    (this->*transfer)(buffer, host, size);
    finish(earlier);
  }

  // For the way out of a failure, which a second one must not hide.
  void drain() const {
    try {
      finish(failure_count());
    } catch (const Error& error) {
      context_.log.write(GRAFT_LOG_DEBUG, error.what());
    }
  }

 private:
  template <class... Arguments>
  void call(Arguments... arguments) const {
    Call(context_, extension_, {}).run_or_blame(arguments...);
  }

  PassContext context_;
  Extension extension_;
  graft_device table_;
  void* instance_ = nullptr;
  mutable std::mutex mutex_;
  mutable std::atomic<uint64_t> failure_count_ = 0;
  mutable std::optional<Error> last_failure_;
};

// By name. A compile that has opened some hands them on to its model.
using OpenDevices = std::map<std::string, std::shared_ptr<const Device>, std::less<>>;

// Throws unless the runtime can work here. `device` is null for one in the host's memory.
inline void probe(const PassContext& context, const Extension& runtime, const Device* device) {
  const auto table = runtime.table<graft_runtime>();
  if (!table.probe) return;
  Call(context, runtime, {})
      .run(table.probe, table.data, device ? &device->table() : nullptr,
           device ? device->instance() : nullptr);
}

}  // namespace graft::host
