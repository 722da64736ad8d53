// What the stages of one compile share.
#pragma once

#include "context/call.hpp"
#include "pipeline/report.hpp"

namespace graft::host {

class Chooser;

struct Compilation {
  PassContext context;  // With the target's settings below the caller's.
  Target target;
  graft_cancellation cancellation;
  ErrorPolicy policy;
  Report report;
  Chooser* chooser = nullptr;  // Sets the knobs of tunable tasks. Null keeps their defaults.

  template <class Body>
  void call(const Extension& callee, const Body& body) const {
    throw_if_requested(cancellation);
    Call(context, callee, cancellation).invoke(body);
  }
};

}  // namespace graft::host
