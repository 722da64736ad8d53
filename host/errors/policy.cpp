#include "errors/policy.hpp"

#include "graft/cxx/text.hpp"
#include "support/machine.hpp"

namespace graft::host {

void throw_if_machine_failed(const Error& error) {
  if (error.code() == GRAFT_OUT_OF_RESOURCES) throw error;
  // A driver or the dynamic loader does not say when a shortage made it fail.
  const bool may_hide_it = error.code() == GRAFT_BUILD_ERROR ||
                           error.code() == GRAFT_DEVICE_ERROR || error.code() == GRAFT_INTERNAL ||
                           error.code() == GRAFT_CRASH || error.code() == GRAFT_INVALID_INPUT;
  if (const auto shortage = may_hide_it ? find_shortage() : std::nullopt) {
    throw Error(GRAFT_OUT_OF_RESOURCES,
                concat(error.what(), "; the machine has run out of ", *shortage));
  }
}

void ErrorPolicy::succeeded(std::string_view plugin) {
  const auto found = failures_in_a_row_.find(plugin);
  if (found != failures_in_a_row_.end()) failures_in_a_row_.erase(found);
}

void ErrorPolicy::failed(std::string_view plugin, const Error& error, std::string_view recovery) {
  throw_if_machine_failed(error);
  record(plugin, error);
  const std::string message = concat(error.what(), "; ", recovery);
  if (error.code() == GRAFT_INVALID_CANDIDATE) return log_.write(GRAFT_LOG_DEBUG, message);

  const int64_t count = ++failures_in_a_row_[std::string(plugin)];
  if (count != limit_)
    return log_.write(count < limit_ ? GRAFT_LOG_WARNING : GRAFT_LOG_DEBUG, message);

  const std::string summary = concat("'", plugin, "' has reached error.limit with ",
                                     counted(count, "failure"), " in a row");
  has_stopped_ = on_limit_ == OnLimit::abort;
  if (has_stopped_) throw Error(error.code(), concat(error.what(), "; stopping, as ", summary));
  log_.write(GRAFT_LOG_WARNING, concat(message, "; ", summary, ", so more go to the debug log"));
}

void ErrorPolicy::failed_fatally(std::string_view plugin, const Error& error) {
  record(plugin, error);
  has_stopped_ = true;
  throw error;
}

void ErrorPolicy::record(std::string_view plugin, const Error& error) {
  if (error.code() == GRAFT_CANCELLED) throw error;
  failures_.push_back({std::string(plugin), error.code(), error.what()});
}

}  // namespace graft::host
