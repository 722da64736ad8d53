// What every call into a plugin carries: the caller's PassContext, the log and cancellation.
#pragma once

#include <exception>
#include <new>
#include <optional>
#include <string>
#include <string_view>

#include "graft/context.h"
#include "graft/cxx/error.hpp"

namespace graft {

// Valid on any thread, until the call that it came with returns.
class Context {
 public:
  explicit Context(const graft_call* call) : call_(call) {}

  int opt_level() const { return api().opt_level(call_); }
  bool is_default() const { return api().is_default(call_) != 0; }

  bool get_bool(std::string_view key) const { return get(api().get_bool, key) != 0; }
  int64_t get_int(std::string_view key) const { return get(api().get_int, key); }
  double get_float(std::string_view key) const { return get(api().get_float, key); }
  std::string get_string(std::string_view key) const {
    return std::string(view(get(api().get_string, key)));
  }

  // These three are as context.h specifies them. An older host counts 1 CPU, and has no cache.
  int64_t cpu_count() const {
    return GRAFT_HAS(graft_context_api, &api(), cpu_count) ? api().cpu_count(call_) : 1;
  }
  std::optional<std::string> find_cached(std::string_view shelf, std::string_view key) const {
    std::string content;
    if (!GRAFT_HAS(graft_context_api, &api(), find_cached) ||
        api().find_cached(call_, borrow(shelf), borrow(key), writer_to(content)) == 0)
      return std::nullopt;
    return content;
  }
  void store_cached(std::string_view shelf, std::string_view key, std::string_view content) const {
    if (GRAFT_HAS(graft_context_api, &api(), store_cached))
      api().store_cached(call_, borrow(shelf), borrow(key), {content.data(), content.size()});
  }

  template <class... Parts>
  void log(graft_log_level level, const Parts&... parts) const {
    call_->host->log(call_, level, borrow(concat(parts...)));
  }

  bool is_cancelled() const { return call_->host->is_cancelled(call_) != 0; }
  void throw_if_cancelled() const {
    if (is_cancelled()) throw Error(GRAFT_CANCELLED, "cancelled");
  }

  const graft_call* call() const { return call_; }

 private:
  const graft_context_api& api() const { return *graft_context_api_of(call_); }

  template <class T>
  T get(graft_code (*getter)(const graft_call*, graft_str, T*), std::string_view key) const {
    T value{};
    if (const graft_code code = getter(call_, borrow(key), &value)) {
      throw Error(code, concat("no manifest declares the config key '", key, "' with that type"));
    }
    return value;
  }

  const graft_call* call_;
};

// Runs `body` at the C boundary: no exception gets past it.
template <class Body>
graft_code guard(const graft_call* call, const Body& body) noexcept {
  const auto fail = [&](graft_code code, const char* message) {
    return call->host->fail(call, code, graft_str_of(message));
  };
  try {
    body();
    return GRAFT_OK;
  } catch (const Error& error) {
    return fail(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return fail(GRAFT_OUT_OF_RESOURCES, "out of memory");
  } catch (const std::system_error& error) {
    return fail(Error::code_of(error), error.what());
  } catch (const std::exception& error) {
    return fail(GRAFT_INTERNAL, error.what());
  } catch (...) {
    return fail(GRAFT_INTERNAL, "an exception of unknown type was thrown");
  }
}

}  // namespace graft
