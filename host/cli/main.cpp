#include <algorithm>
#include <atomic>
#include <csignal>
#include <new>
#include <span>

#include "console.hpp"
#include "crashes.hpp"
#include "job.hpp"
#include "options.hpp"

namespace graft::cli {
namespace {

enum ExitCode { kDone = 0, kFailed = 1, kUsage = 2, kUnsupported = 3, kBadInput = 4 };

std::atomic<bool> cancelled;
std::atomic<int> caught_signal;

// The first signal asks the work to stop, which leaves no temporary file. The second kills.
void cancel_on_signals() {
  struct sigaction cancel{};
  cancel.sa_flags = SA_RESETHAND;
  cancel.sa_handler = [](int signal) {
    caught_signal = signal;
    cancelled = true;
  };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited{};
    sigaction(signal, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaction(signal, &cancel, nullptr);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // A file that grows past its limit is then an ordinary error.
}

// Any user can read a process's arguments.
void hide_passwords(std::span<char*> arguments) {
  std::string_view previous;
  for (char* argument : arguments) {
    const std::string_view text = argument;
    const size_t flag = text.find("server=");
    if (const size_t end = text.rfind('@'); end != std::string_view::npos) {
      const size_t start = previous == "--server" ? 0 : flag < end ? text.find('=', flag) + 1 : end;
      std::fill(argument + start, argument + end, '*');
    }
    previous = text;
  }
}

ExitCode fail(graft_code code, const char* message) {
  if (cancelled) {
    log(GRAFT_LOG_ERROR, "interrupted");
    std::raise(caught_signal);  // A shell stops its loop only if the signal ends the program.
  }
  log(GRAFT_LOG_ERROR, message);
  switch (code) {
    case GRAFT_INVALID_USAGE: return kUsage;
    case GRAFT_UNSUPPORTED: return kUnsupported;
    case GRAFT_INVALID_INPUT: return kBadInput;
    default: return kFailed;
  }
}

}  // namespace
}  // namespace graft::cli

int main(int argc, char** argv) {
  using namespace graft::cli;
  cancel_on_signals();
  const CrashWatch crash_watch;
  try {
    const std::optional<Options> options = parse_arguments(argc, argv);
    hide_passwords({argv, argv + argc});
    if (options) Job(*options, cancelled).execute();
    return kDone;
  } catch (const graft::Error& error) {
    return fail(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return fail(GRAFT_INTERNAL, "out of memory");
  } catch (const std::exception& error) {
    return fail(GRAFT_INTERNAL, error.what());
  }
}
