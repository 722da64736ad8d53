// An instrument from its `enter` to its `exit`.
#pragma once

#include "context/call.hpp"

namespace graft::host {

// A hook that fails goes to the policy, and disables the instrument.
class Instrument {
 public:
  // Enters it, or throws.
  Instrument(Extension extension, const PassContext& context);
  Instrument(const Instrument&) = delete;
  Instrument& operator=(const Instrument&) = delete;

  const Extension& extension() const { return extension_; }

  struct Occasion {
    const PassContext& context;
    ErrorPolicy& policy;
    graft_cancellation cancellation;
  };

  bool allows(const graft_pass_event& event, const Occasion& occasion);
  void before_pass(const graft_pass_event& event, const Occasion& occasion);
  void after_pass(const graft_pass_event& event, const Occasion& occasion);
  void exit(const Occasion& occasion);

 private:
  template <class Hook, class... Arguments>
  bool call(Hook hook, const Occasion& occasion, Arguments... arguments);

  Extension extension_;
  graft_instrument table_;
  void* instance_;
  bool is_disabled_ = false;
};

}  // namespace graft::host
