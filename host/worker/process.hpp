// Work that may crash or hang, done in a process of its own. It runs under a snapshot of the
// caller's context, with the same plugin files, and never outlives this process.
#pragma once

#include <sys/types.h>

#include "context/pass_context.hpp"
#include "support/binary.hpp"
#include "support/descriptor.hpp"
#include "worker/channel.hpp"

namespace graft::host {

struct TimeLimit {
  double seconds;
  graft_code code;  // Of the failure when it is up.
};

// Use it from one thread at a time.
class WorkerProcess {
 public:
  explicit WorkerProcess(PassContext context) : context_(std::move(context)) {}
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() { stop(); }

  // Calls one of the services that `serve_parent` was given, and starts a process if there is none.
  // Throws the service's error, or GRAFT_CRASH. Messages go to the context's log.
  Parts call(std::string_view service, Parts request, TimeLimit limit,
             graft_cancellation cancellation);

  void set_log(Log log) { context_.log = std::move(log); }

  // If not, whatever the services kept from earlier calls is gone.
  bool is_running() const { return process_ != 0; }
  // Kills the process and all that it started. Returns its status, as waitpid gives it.
  int stop();

 private:
  void start();
  Parts exchange(const Parts& request, const Patrol& patrol);
  Error crash();

  PassContext context_;
  pid_t process_ = 0;
  Descriptor socket_;
  Descriptor output_;  // What it has printed.
};

// The worker's side. A service may keep state between calls.
using Service = std::function<Parts(const PassContext&, const Parts& request)>;
using Services = std::map<std::string_view, Service>;
[[noreturn]] void serve_parent(const Services& services);

}  // namespace graft::host
