// Checks a plugin against the SDK's rules and against `reference`, through the public API alone.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "graft/embed.hpp"

namespace graft::check {

enum class Status { ok, warning, failed };

struct Finding {
  std::string check;
  Status status = Status::ok;
  std::string message;
  std::string fix;  // For a warning or a failure.
};

using CompileStep = std::function<void(const embed::CompileOptions&)>;

struct Request {
  std::string plugin;  // The path of its file.
  std::string model;   // That of a model of the author's own, if there is one.
  std::optional<int64_t> graphs;
  std::optional<int64_t> seconds;  // For each step.
  const std::atomic<bool>* cancelled = nullptr;

  // These are called in child processes.
  graft_log_level log_level = GRAFT_LOG_NOTICE;
  std::function<void(graft_log_level, std::string_view)> log;
  std::function<void(embed::Session&)> add_other_plugins;
  std::function<embed::PassContext(const embed::Session&)> make_context;
  std::function<void(const embed::Source& model, const CompileStep&)> with_model_options;

  // Each finding is about the subject that was started last.
  std::function<void(const std::string& subject)> start;
  std::function<void(const Finding&)> take;
};

// Forks, so this process must have no other thread. None of the plugin's code runs in it.
void check_plugin(const Request& request);

}  // namespace graft::check
