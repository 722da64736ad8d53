// What follows when a plugin fails. Plugins report; only this class decides.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "errors/log.hpp"
#include "graft/cxx/error.hpp"

namespace graft::host {

struct Failure {
  std::string source;  // A plugin's name, or the path of a file that has none.
  graft_code code = GRAFT_INTERNAL;
  std::string message;
};

// Serves one call of the embedding API.
class ErrorPolicy {
 public:
  enum class OnLimit { go_on, abort };

  ErrorPolicy(Log log, int64_t limit, OnLimit on_limit)
      : log_(std::move(log)), limit_(limit), on_limit_(on_limit) {}

  void succeeded(std::string_view plugin);

  // Records and logs a failure from which the caller is about to recover as `recovery` says. Throws
  // instead if the call has to stop: on a cancellation, or at the limit under `abort`.
  void failed(std::string_view plugin, const Error& error, std::string_view recovery);

  // Records a failure from which there is no recovery, and throws it.
  [[noreturn]] void failed_fatally(std::string_view plugin, const Error& error);

  const std::vector<Failure>& failures() const { return failures_; }
  // Whether the last of them ended the call.
  bool has_stopped() const { return has_stopped_; }

 private:
  void record(std::string_view plugin, const Error& error);

  Log log_;
  int64_t limit_;
  OnLimit on_limit_;
  std::map<std::string, int64_t, std::less<>> failures_in_a_row_;
  std::vector<Failure> failures_;
  bool has_stopped_ = false;
};

// Throws `out_of_resources` if a lack of disk, memory or descriptors may be behind the failure.
// That is no plugin's fault, so nothing may be concluded from it.
void throw_if_machine_failed(const Error& error);

}  // namespace graft::host
