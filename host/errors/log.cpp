#include "errors/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <mutex>

#include "graft/cxx/error.hpp"

namespace graft::host {
namespace {

// Both scales have six steps, so they map onto each other by number.
spdlog::level::level_enum to_spdlog(graft_log_level level) {
  static_assert(spdlog::level::trace == 0 && spdlog::level::critical == int{GRAFT_LOG_OUTPUT});
  return static_cast<spdlog::level::level_enum>(std::clamp<int>(level, 0, GRAFT_LOG_OUTPUT));
}

void print(graft_log_level level, std::string_view text) {
  constexpr std::array kPrefixes{
      "graft: debug: ", "graft: ", "graft: note: ", "graft: warning: ", "graft: error: ", ""};
  std::string line = concat(kPrefixes[level], text, text.ends_with('\n') ? "" : "\n");
  // Names from a model must not steer the terminal.
  std::ranges::replace_if(
      line, [](unsigned char letter) { return letter < ' ' && letter != '\n' && letter != '\t'; },
      '?');
  std::fwrite(line.data(), 1, line.size(), stderr);
}

class LoggerSink : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void set(graft_logger logger) {
    const std::lock_guard lock(mutex_);
    logger_ = logger;
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    const std::string_view text(message.payload.data(), message.payload.size());
    if (logger_.log) {
      logger_.log(logger_.self, message.level, borrow(text));
    } else {
      print(message.level, text);
    }
  }
  void flush_() override {}

  graft_logger logger_{};
};

}  // namespace

struct Log::Destination {
  std::shared_ptr<LoggerSink> sink = std::make_shared<LoggerSink>();
  spdlog::logger logger{"graft", sink};
};

struct Log::Recording {
  std::mutex mutex;
  std::vector<Message> messages;
};

Log::Log() : destination_(std::make_shared<Destination>()) { redirect(GRAFT_LOG_NOTICE, {}); }

Log Log::silent() {
  Log log;
  log.redirect(GRAFT_LOG_OUTPUT, {[](void*, graft_log_level, graft_str) {}, nullptr});
  return log;
}

void Log::redirect(graft_log_level level, graft_logger logger) const {
  destination_->logger.set_level(to_spdlog(level));
  destination_->sink->set(logger);
}

void Log::write(graft_log_level level, std::string_view text) const {
  destination_->logger.log(to_spdlog(level), spdlog::string_view_t(text.data(), text.size()));
  if (recording_ && level >= GRAFT_LOG_NOTICE) {
    const std::lock_guard lock(recording_->mutex);
    recording_->messages.push_back({level, std::string(text)});
  }
}

Log Log::recording() const {
  Log copy = *this;
  copy.recording_ = std::make_shared<Recording>();
  return copy;
}

std::vector<Message> Log::recorded() const {
  if (!recording_) return {};
  const std::lock_guard lock(recording_->mutex);
  return recording_->messages;
}

}  // namespace graft::host
