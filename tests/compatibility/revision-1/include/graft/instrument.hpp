// Writing an instrument in C++: derive from graft::Instrument. Entering constructs it, from the
// context if it has such a constructor.
#pragma once

#include <memory>

#include "graft/cxx/graph.hpp"
#include "graft/cxx/plugin.hpp"
#include "graft/instrument.h"

namespace graft {

struct PassEvent {
  std::string_view pass;
  const Graph graph;
  double milliseconds;  // Known after the pass, like `outcome`.
  graft_code outcome;
};

class Instrument {
 public:
  virtual ~Instrument() = default;
  virtual bool should_run(const PassEvent& /*event*/, const Context& /*context*/) { return true; }
  virtual void before_pass(const PassEvent& /*event*/, const Context& /*context*/) {}
  virtual void after_pass(const PassEvent& /*event*/, const Context& /*context*/) {}
  virtual void exit(const Context& /*context*/) {}
};

namespace detail {

inline PassEvent to_event(const graft_call* call, const graft_pass_event* event) {
  return {view(event->pass), Graph(call, event->graph), event->milliseconds, event->outcome};
}

template <class Derived, void (Instrument::*Hook)(const PassEvent&, const Context&)>
graft_code call_hook(void* self, const graft_call* call, const graft_pass_event* event) {
  Instrument& instrument = *static_cast<Derived*>(self);
  return guard(call, [&] { (instrument.*Hook)(to_event(call, event), Context(call)); });
}

}  // namespace detail

template <std::derived_from<Instrument> Derived>
Provided instrument(std::string_view name) {
  static constexpr graft_instrument kTable{
      .size = sizeof(graft_instrument),
      .data = nullptr,
      .enter = detail::create_instance<Derived>,
      .exit =
          [](void* self, const graft_call* call) {
            const std::unique_ptr<Instrument> owned(static_cast<Derived*>(self));
            return guard(call, [&] { owned->exit(Context(call)); });
          },
      .should_run =
          [](void* self, const graft_call* call, const graft_pass_event* event, int32_t* allowed) {
            Instrument& instrument = *static_cast<Derived*>(self);
            return guard(call, [&] {
              *allowed = instrument.should_run(detail::to_event(call, event), Context(call));
            });
          },
      .before_pass = detail::call_hook<Derived, &Instrument::before_pass>,
      .after_pass = detail::call_hook<Derived, &Instrument::after_pass>};
  return {GRAFT_INSTRUMENT_INTERFACE, name, &kTable};
}

}  // namespace graft
