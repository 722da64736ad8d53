// The settings under which models are compiled. pass_context.h states what each function does.
//
//   graft::embed::PassContext context(session);
//   context.set_opt_level(2).disable_pass("fold-batch-norm").set_int("threads", 4);
//   const graft::embed::Scope scope(context);
#pragma once

#include "graft/embed/session.hpp"

namespace graft::embed {

class PassContext {
 public:
  explicit PassContext(const Session& session)
      : handle_(detail::yield<graft_pass_context*>(graft_pass_context_create, session.get())) {}

  PassContext& set_opt_level(int level) { return call(graft_pass_context_set_opt_level, level); }
  PassContext& require_pass(std::string_view pass) {
    return call(graft_pass_context_require_pass, borrow(pass));
  }
  PassContext& disable_pass(std::string_view pass) {
    return call(graft_pass_context_disable_pass, borrow(pass));
  }
  PassContext& add_instrument(std::string_view instrument) {
    return call(graft_pass_context_add_instrument, borrow(instrument));
  }

  PassContext& set_bool(std::string_view key, bool value) {
    return call(graft_pass_context_set_bool, borrow(key), int32_t{value});
  }
  PassContext& set_int(std::string_view key, int64_t value) {
    return call(graft_pass_context_set_int, borrow(key), value);
  }
  PassContext& set_float(std::string_view key, double value) {
    return call(graft_pass_context_set_float, borrow(key), value);
  }
  PassContext& set_string(std::string_view key, std::string_view value) {
    return call(graft_pass_context_set_string, borrow(key), borrow(value));
  }
  PassContext& set_from_text(std::string_view key, std::string_view text) {
    return call(graft_pass_context_set_from_text, borrow(key), borrow(text));
  }
  PassContext& load_json(std::string_view json) {
    return call(graft_pass_context_load_json, borrow(json));
  }

  // Scope does both. `pop` throws if an instrument's exit fails and the error policy aborts.
  void push() { call(graft_pass_context_push); }
  void pop() { call(graft_pass_context_pop); }

  graft_pass_context* get() const { return handle_.get(); }

 private:
  template <class Function, class... Arguments>
  PassContext& call(Function function, Arguments... arguments) {
    detail::check(function(get(), arguments...));
    return *this;
  }

  detail::Handle<graft_pass_context, graft_pass_context_release> handle_;
};

// Keeps a context, which has to outlive it, on this thread's stack.
class Scope {
 public:
  explicit Scope(PassContext& context) : handle_(context.get()) { context.push(); }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { graft_pass_context_pop(handle_); }

 private:
  graft_pass_context* handle_;
};

}  // namespace graft::embed
