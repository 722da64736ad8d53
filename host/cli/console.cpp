#include "console.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <system_error>

#include "graft/cxx/error.hpp"

namespace graft::cli {
namespace {

graft_log_level lowest_shown = GRAFT_LOG_NOTICE;

std::mutex status_mutex;
std::string status;
std::string latest_unshown;

void write_above_status(std::string_view text, std::string next_status) {
  const std::string all = concat(status.empty() ? "" : "\r\x1b[K", text, next_status);
  status = std::move(next_status);
  std::fwrite(all.data(), 1, all.size(), stderr);
}

size_t character_count(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string escape_controls(std::string_view text, std::string_view kept) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string escaped;
  for (const char byte : text) {
    const bool is_control = static_cast<unsigned char>(byte) < 0x20 || byte == 0x7f;
    if (is_control && kept.find(byte) == std::string_view::npos) {
      escaped += concat("\\x", kDigits[byte >> 4], kDigits[byte & 0xf]);
    } else {
      escaped += byte;
    }
  }
  return escaped;
}

void paint_progress(const std::stop_token& stop) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  std::condition_variable_any sleeper;
  std::unique_lock lock(status_mutex);
  for (auto pause = 1000ms;; pause = 200ms) {
    sleeper.wait_for(lock, stop, pause, [] { return false; });
    if (stop.stop_requested()) return write_above_status("", "");
    // A line that wraps could not be erased.
    winsize window{};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    const std::string line = concat("graft: ", (std::chrono::steady_clock::now() - start) / 1s,
                                    " s: ", printable(latest_unshown));
    write_above_status("", line.substr(0, (window.ws_col > 0 ? window.ws_col : 80) - 1));
  }
}

}  // namespace

ProgressLine::ProgressLine() {
  const char* terminal = std::getenv("TERM");
  if (lowest_shown == GRAFT_LOG_NOTICE && isatty(STDERR_FILENO) && terminal &&
      std::string_view(terminal) != "dumb")
    painter_ = std::jthread(paint_progress);
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

void set_log_level(graft_log_level level) { lowest_shown = level; }

void log(graft_log_level level, std::string_view message) {
  constexpr std::array kPrefixes{
      "graft: debug: ", "graft: ", "graft: note: ", "graft: warning: ", "graft: error: ", ""};
  const std::lock_guard lock(status_mutex);
  if (level < lowest_shown) {
    latest_unshown = message;
    return;
  }
  const std::string line = concat(kPrefixes.at(level), escape_controls(message, "\n\t"),
                                  message.ends_with('\n') ? "" : "\n");
  write_above_status(line, status);
}

void show_status(std::string line) {
  const std::lock_guard lock(status_mutex);
  write_above_status("", std::move(line));
}

std::string fixed(double number, int decimals) {
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%.*f", decimals, number);
  return text.data();
}

std::string printable(std::string_view text) { return escape_controls(text, ""); }

void Table::add(std::vector<std::string> row) {
  row.resize(alignment_.size());
  for (std::string& cell : row) cell = printable(cell);
  rows_.push_back(std::move(row));
}

std::string Table::text() const {
  std::vector<size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], character_count(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string padding(widths[i] - character_count(row[i]), ' ');
      line += alignment_[i] == 'l' ? concat(row[i], padding, "  ") : concat(padding, row[i], "  ");
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace graft::cli
