// Names the plugin that crashes the command or ends it early, and makes the command fail.
#pragma once

namespace graft::cli {

// While it lives, the process has no business to exit. Crashes are reported afterwards too, as
// plugins' destructors are still to run.
class CrashWatch {
 public:
  CrashWatch();
  CrashWatch(const CrashWatch&) = delete;
  CrashWatch& operator=(const CrashWatch&) = delete;
  ~CrashWatch();
};

}  // namespace graft::cli
