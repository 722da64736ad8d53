#include "context/call.hpp"

#include "context/shelves.hpp"
#include "graft/context.h"
#include "graph/api.hpp"
#include "support/machine.hpp"

namespace graft::host {
namespace {

const Call& call_of(const graft_call* call) { return *static_cast<const Call*>(call); }

template <class Stored, class Result>
graft_code get_config(const graft_call* handle, graft_str key, Result* result) noexcept {
  const Call& call = call_of(handle);
  const Stored* value = std::get_if<Stored>(call.context().find(view(key)));
  if (!value) {
    return call.fail(GRAFT_INVALID_USAGE, concat("no manifest declares the config key '", view(key),
                                                 "' as ", type_name(Stored{})));
  }
  if constexpr (std::is_same_v<Result, graft_str>) {
    *result = borrow(*value);
  } else {
    *result = *value;
  }
  return GRAFT_OK;
}

constexpr graft_context_api kContextApi{
    .size = sizeof(graft_context_api),
    .opt_level = [](const graft_call* call) { return call_of(call).context().settings.level(); },
    .is_default = [](const graft_call* call) -> int32_t {
      return call_of(call).context().is_default;
    },
    .get_bool = get_config<bool, int32_t>,
    .get_int = get_config<int64_t, int64_t>,
    .get_float = get_config<double, double>,
    .get_string = get_config<std::string, graft_str>,
    .cpu_count = [](const graft_call*) -> int64_t { return usable_cpu_count(); },
    .find_cached = find_cached,
    .store_cached = store_cached};

const void* find_interface(graft_str name) noexcept {
  if (view(name) == GRAFT_GRAPH_INTERFACE) return graph_api();
  if (view(name) == GRAFT_CONTEXT_INTERFACE) return &kContextApi;
  return nullptr;
}

void log(const graft_call* handle, graft_log_level level, graft_str message) noexcept {
  const Call& call = call_of(handle);
  if (level == GRAFT_LOG_OUTPUT) return call.context().log.write(level, view(message));
  call.context().log.write(level, concat(call.callee().name(), ": ", view(message)));
}

constexpr graft_host kHost{
    .size = sizeof(graft_host),
    .find_interface = find_interface,
    .fail = [](const graft_call* call, graft_code code,
               graft_str message) { return call_of(call).fail(code, view(message)); },
    .log = log,
    .is_cancelled = [](const graft_call* call) -> int32_t { return call_of(call).is_cancelled(); }};

}  // namespace

Call::Call(const PassContext& context, const Extension& callee, graft_cancellation cancellation)
    : graft_call{sizeof(graft_call), &kHost},
      context_(context),
      callee_(callee),
      cancellation_(cancellation) {
  take_graph_error();
}

graft_code Call::fail(graft_code code, std::string_view message) const noexcept {
  const std::lock_guard lock(mutex_);
  try {
    message_ = message;
  } catch (const std::bad_alloc&) {
    message_.clear();
  }
  code_ = code;
  return code;
}

Error Call::failure(graft_code code) const {
  const std::lock_guard lock(mutex_);
  if (!is_known_code(code)) return internal_error("it returned the unknown code ", code);
  if (code == GRAFT_CANCELLED) return {code, "cancelled"};
  if (code_ == GRAFT_OK && take_graph_error() == code)
    return {code, std::string(view(graph_api()->last_error()))};
  if (code_ == GRAFT_OK || message_.empty())
    return {code, concat("it returned ", code_name(code), " and gave no cause")};
  return {code, message_};
}

}  // namespace graft::host
