// Results go to standard output, and everything else to standard error.
#pragma once

#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "graft/base.h"

namespace graft::cli {

// Throws `std::system_error` if the text cannot be written.
void print(std::string_view text);

void set_log_level(graft_log_level level);
void log(graft_log_level level, std::string_view message);

// For a terminal: a line on standard error that stays below the messages, until it is replaced.
// An empty one removes it.
void show_status(std::string line);

// Once it has lived for a second, a terminal shows the time and the latest message that was too
// detailed to print. That line gives way to other messages, and is erased at the end.
class ProgressLine {
 public:
  ProgressLine();

 private:
  std::jthread painter_;
};

std::string fixed(double number, int decimals);

// Shows control characters as \xNN, so that a model's names cannot steer the terminal.
std::string printable(std::string_view text);

class Table {
 public:
  // `alignment` has 'l' or 'r' for each column.
  explicit Table(std::string alignment) : alignment_(std::move(alignment)) {}

  void add(std::vector<std::string> row);
  std::string text() const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace graft::cli
