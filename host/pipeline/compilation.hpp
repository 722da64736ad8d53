// What the stages of one compile share.
#pragma once

#include "context/call.hpp"
#include "pipeline/report.hpp"
#include "verification/tensors.hpp"

namespace graft::host {

class Chooser;

struct Compilation {
  PassContext context;  // With the target's settings below the caller's.
  Target target;
  graft_cancellation cancellation;
  ErrorPolicy policy;
  Report report;
  Chooser* chooser = nullptr;  // Sets the knobs of tunable tasks. Null keeps their defaults.
  bool isolates = false;
  bool verifies = false;
  bool may_defer = false;  // Whether codegens may complete all their payloads at the end.
  bool runs_here = true;   // Otherwise this machine need not be able to run what is compiled.
  std::map<std::string, HostTensor, std::less<>> examples;  // The caller's, by input.
  mutable int64_t checks_begun = 0, checks_passed = 0, checks_skipped = 0;  // Of `verify`.

  template <class Body>
  void call(const Extension& callee, const Body& body) const {
    throw_if_requested(cancellation);
    Call(context, callee, cancellation).invoke(body);
  }
};

}  // namespace graft::host
