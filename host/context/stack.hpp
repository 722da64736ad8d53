// Each thread's stack of contexts. Those of different sessions do not see each other.
#pragma once

#include "context/instruments.hpp"
#include "loader/session.hpp"

namespace graft::host {

// Enters the instruments that no outer context has. `id` names the context for `pop_context`.
void push_context(const std::shared_ptr<Session>& session, const Settings& settings, uint64_t id);
bool is_innermost_context(const Session& session, uint64_t id);
// Every instrument exits, even if this throws.
void pop_context(const Session& session, uint64_t id);

bool has_pushed_context(const Session& session);
PassContext current_context(Session& session);

struct Instruments {
  std::vector<Instrument*> entered;  // Outermost first. They live until their context is popped.
  std::vector<Failure> failures;     // Of those that could not enter.
};
Instruments current_instruments(const Session& session);

}  // namespace graft::host
