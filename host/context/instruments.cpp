#include "context/instruments.hpp"

namespace graft::host {

Instrument::Instrument(Extension extension, const PassContext& context)
    : extension_(std::move(extension)),
      table_(extension_.table<graft_instrument>()),
      instance_(table_.data) {
  if (!table_.enter) return;
  Call(context, extension_, {}).run(table_.enter, table_.data, &instance_);
}

bool Instrument::allows(const graft_pass_event& event, const Occasion& occasion) {
  int32_t is_allowed = 1;
  return is_disabled_ || !call(table_.should_run, occasion, &event, &is_allowed) || is_allowed;
}

void Instrument::before_pass(const graft_pass_event& event, const Occasion& occasion) {
  if (!is_disabled_) call(table_.before_pass, occasion, &event);
}

void Instrument::after_pass(const graft_pass_event& event, const Occasion& occasion) {
  if (!is_disabled_) call(table_.after_pass, occasion, &event);
}

void Instrument::exit(const Occasion& occasion) { call(table_.exit, occasion); }

template <class Hook, class... Arguments>
bool Instrument::call(Hook hook, const Occasion& occasion, Arguments... arguments) {
  if (!hook) return true;
  try {
    Call(occasion.context, extension_, occasion.cancellation).run(hook, instance_, arguments...);
    return true;
  } catch (const Error& error) {
    if (error.code() == GRAFT_CANCELLED) throw;
    is_disabled_ = true;
    occasion.policy.failed(extension_.plugin_name(), extension_.blame(error), "it is disabled");
    return false;
  }
}

}  // namespace graft::host
