// One call from the host into a plugin.
#pragma once

#include <mutex>

#include "context/pass_context.hpp"
#include "errors/codes.hpp"
#include "loader/plugin.hpp"
#include "loader/running.hpp"

namespace graft::host {

inline bool is_requested(graft_cancellation cancellation) {
  return cancellation.is_requested && cancellation.is_requested(cancellation.self);
}

inline void throw_if_requested(graft_cancellation cancellation) {
  if (is_requested(cancellation)) throw Error(GRAFT_CANCELLED, "cancelled");
}

// Allocates nothing unless it fails.
class Call : public graft_call {
 public:
  Call(const PassContext& context, const Extension& callee, graft_cancellation cancellation);

  // Runs `body(const graft_call*)`, and throws if the code that it returns is a failure.
  template <class Body>
  void invoke(const Body& body) {
    const RunningPlugin running(callee_.plugin());
    graft_code code = GRAFT_OK;
    try {
      code = body(static_cast<const graft_call*>(this));
    } catch (...) {  // The ABI forbids it, but surviving it is cheap.
      code = fail(GRAFT_INTERNAL, concat("an exception left the plugin: ", current_error().what()));
    }
    if (code != GRAFT_OK) throw failure(code);
  }

  // The same for `function(self, call, arguments...)`, as the functions of a table go.
  template <class Function, class... Arguments>
  void run(Function function, void* self, Arguments... arguments) {
    invoke([&](const graft_call* call) { return function(self, call, arguments...); });
  }
  // Likewise, and a failure names the plugin.
  template <class... Arguments>
  void run_or_blame(Arguments... arguments) try {
    run(arguments...);
  } catch (const Error& error) {
    throw callee_.blame(error);
  }

  graft_code fail(graft_code code, std::string_view message) const noexcept;

  const PassContext& context() const { return context_; }
  const Extension& callee() const { return callee_; }
  bool is_cancelled() const { return is_requested(cancellation_); }

 private:
  Error failure(graft_code code) const;

  const PassContext& context_;
  const Extension& callee_;
  graft_cancellation cancellation_;
  mutable std::mutex mutex_;
  mutable graft_code code_ = GRAFT_OK;
  mutable std::string message_;
};

}  // namespace graft::host
