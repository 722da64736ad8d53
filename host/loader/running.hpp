// Which plugin's code a thread is in, so that a crash can be laid at its door.
#pragma once

#include <utility>

namespace graft::host {

class Plugin;

class RunningPlugin {
 public:
  explicit RunningPlugin(const Plugin& plugin) : outer_(std::exchange(innermost_, &plugin)) {}
  RunningPlugin(const RunningPlugin&) = delete;
  RunningPlugin& operator=(const RunningPlugin&) = delete;
  ~RunningPlugin() { innermost_ = outer_; }

  static const Plugin* on_this_thread() { return innermost_; }

 private:
  static inline thread_local const Plugin* innermost_ = nullptr;
  const Plugin* outer_;
};

}  // namespace graft::host
