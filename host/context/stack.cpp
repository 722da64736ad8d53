#include "context/stack.hpp"

#include <algorithm>
#include <exception>
#include <list>

namespace graft::host {
namespace {

struct Frame {
  std::shared_ptr<Session> session;
  uint64_t id;
  PassContext context;  // With all that it inherits.
  std::list<Instrument> instruments;
  std::vector<Failure> failures;

  // Returns the first error at which the policy would stop.
  std::exception_ptr exit_instruments() {
    ErrorPolicy policy = context.error_policy();
    std::exception_ptr first;
    for (; !instruments.empty(); instruments.pop_back()) {
      try {
        instruments.back().exit({context, policy, {}});
      } catch (...) {
        if (!first) first = std::current_exception();
      }
    }
    return first;
  }
};

// Innermost first.
struct Stack : std::list<Frame> {
  // A thread may end with contexts still pushed.
  ~Stack() {  // NOLINT(bugprone-exception-escape): the policy's keys always have their types.
    for (Frame& frame : *this) frame.exit_instruments();
  }
};

thread_local Stack stack;

Stack::iterator innermost(const Session& session) {
  return std::ranges::find(stack, &session, [](const Frame& frame) { return frame.session.get(); });
}

void enter_instruments(Frame& frame, const Names& names) {
  ErrorPolicy policy = frame.context.error_policy();
  for (const std::string& name : names) {
    const Extension& extension = frame.context.registry->get(Kind::instrument, name);
    try {
      frame.instruments.emplace_back(extension, frame.context);
    } catch (const Error& error) {
      policy.failed(extension.plugin_name(), extension.blame(error), "it is disabled");
    }
  }
  frame.failures = policy.failures();
}

}  // namespace

void push_context(const std::shared_ptr<Session>& session, const Settings& settings, uint64_t id) {
  Frame frame{session, id, current_context(*session)};
  Names added = settings.instruments;
  std::erase_if(added, [&](const std::string& name) {
    return contains(frame.context.settings.instruments, name);
  });
  frame.context.settings.apply(settings);
  frame.context.is_default = false;
  try {
    enter_instruments(frame, added);
    stack.push_front(std::move(frame));
  } catch (...) {
    frame.exit_instruments();  // NOLINT(bugprone-use-after-move): a failed push moves nothing.
    throw;
  }
}

bool is_innermost_context(const Session& session, uint64_t id) {
  const auto frame = innermost(session);
  return frame != stack.end() && frame->id == id;
}

void pop_context(const Session& session, uint64_t id) {
  if (!is_innermost_context(session, id))
    throw usage_error("the context to pop is not this thread's innermost one");
  const auto frame = innermost(session);
  const std::exception_ptr error = frame->exit_instruments();
  stack.erase(frame);
  if (error) std::rethrow_exception(error);
}

bool has_pushed_context(const Session& session) { return innermost(session) != stack.end(); }

PassContext current_context(Session& session) {
  const auto frame = innermost(session);
  if (frame == stack.end()) return {session.registry(), session.log()};
  return {session.registry(), session.log(), frame->context.settings, /*is_default=*/false};
}

Instruments current_instruments(const Session& session) {
  Instruments all;
  for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame) {
    if (frame->session.get() != &session) continue;
    for (Instrument& instrument : frame->instruments) all.entered.push_back(&instrument);
    all.failures.insert(all.failures.end(), frame->failures.begin(), frame->failures.end());
  }
  return all;
}

}  // namespace graft::host
