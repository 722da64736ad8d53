// Each message is a line of JSON.
#include "check/child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <optional>
#include <system_error>
#include <utility>

#include "graft/cxx/error.hpp"

namespace graft::check {
namespace {

using Clock = std::chrono::steady_clock;

// Says that the work is done, which a plugin that calls exit(0) does not.
constexpr double kFinished = -1;

[[noreturn]] void be_the_child(int pipe, const std::function<void(const Reporter&)>& work) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(STDERR_FILENO, STDOUT_FILENO);  // What a plugin prints is no result.
  const Reporter reporter(pipe);
  work(reporter);
  reporter.begin({}, kFinished);
  _exit(0);
}

class Child {
 public:
  explicit Child(const std::function<void(const Reporter&)>& work) {
    std::array<int, 2> ends{};
    process_ = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
    if (process_ < 0)
      throw std::system_error(errno, std::generic_category(), "cannot start a process");
    if (process_ == 0) be_the_child(ends[1], work);
    setpgid(process_, process_);
    close(ends[1]);
    pipe_ = ends[0];
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    stop();
    close(pipe_);
  }

  // Waits briefly. False once the process has closed its end.
  bool read_some() {
    constexpr int kMilliseconds = 100;
    pollfd waiting{pipe_, POLLIN, 0};
    if (poll(&waiting, 1, kMilliseconds) <= 0) return true;
    std::array<char, 4096> buffer{};
    const ssize_t count = read(pipe_, buffer.data(), buffer.size());
    if (count > 0) unread_.append(buffer.data(), count);
    return count != 0;
  }

  std::optional<Json> next_message() {
    const size_t end = unread_.find('\n');
    if (end == std::string::npos) return std::nullopt;
    Json message = Json::parse(unread_.substr(0, end));
    unread_.erase(0, end + 1);
    return message;
  }

  // Says how it ended.
  std::string stop() {
    int status = 0;
    if (const pid_t process = std::exchange(process_, 0)) {
      kill(-process, SIGKILL);
      while (waitpid(process, &status, 0) < 0 && errno == EINTR) continue;
    }
    return WIFSIGNALED(status) ? concat("it crashed (", strsignal(WTERMSIG(status)), ")")
                               : concat("it ended the process with status ", WEXITSTATUS(status));
  }

 private:
  pid_t process_ = 0;
  int pipe_ = -1;
  std::string unread_;
};

}  // namespace

void Reporter::begin(const Finding& step, double seconds) const { send(step, seconds); }
void Reporter::report(const Finding& finding) const { send(finding, 0); }

void Reporter::send(const Finding& finding, double seconds) const {
  const std::string line =
      Json::array({finding.check, finding.status, finding.message, finding.fix, seconds})
          .dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) +
      '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t count = write(pipe_, rest.data(), rest.size());
    if (count < 0 && errno != EINTR) _exit(EXIT_FAILURE);
    rest.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

void run_in_child(const std::function<void(const Reporter&)>& work,
                  const std::function<void(const Finding&)>& take,
                  const std::atomic<bool>& cancelled) {
  Child child(work);
  Finding step;
  double limit = 0;
  Clock::time_point start = Clock::now();
  const auto blame = [&](std::string_view event, std::string_view advice) {
    take({step.check, Status::failed, concat(event, " ", step.message), concat(advice, step.fix)});
  };
  while (true) {
    if (cancelled) throw Error(GRAFT_CANCELLED, "interrupted");
    const bool is_open = child.read_some();
    while (const std::optional<Json> message = child.next_message()) {
      const Finding finding{message->at(0), message->at(1), message->at(2), message->at(3)};
      const double seconds = message->at(4);
      if (seconds == kFinished) return;
      if (seconds == 0) {
        take(finding);
        continue;
      }
      step = finding;
      limit = seconds;
      start = Clock::now();
    }
    if (!is_open) return blame(child.stop(), "Find the fault with a debugger or a sanitizer. ");
    if (limit > 0 && Clock::now() - start > std::chrono::duration<double>(limit)) {
      return blame(concat("it hung for more than ", limit, " s"),
                   "Look for a loop or a wait that does not end, or raise --seconds. ");
    }
  }
}

}  // namespace graft::check
