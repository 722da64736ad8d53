// Where messages for the user go.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graft/embed/session.h"

namespace graft::host {

struct Message {
  graft_log_level level = GRAFT_LOG_NOTICE;
  std::string text;
};

// Copies share their destination. Any thread may use it.
class Log {
 public:
  Log();
  // One that drops every message.
  static Log silent();

  // When it returns, the former logger is no longer in use.
  void redirect(graft_log_level level, graft_logger logger) const;
  void write(graft_log_level level, std::string_view text) const;

  // A log to the same destination that also keeps notices and above, whatever the level.
  Log recording() const;
  std::vector<Message> recorded() const;

 private:
  struct Destination;
  struct Recording;
  std::shared_ptr<Destination> destination_;
  std::shared_ptr<Recording> recording_;
};

}  // namespace graft::host
