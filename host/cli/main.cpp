#include <atomic>
#include <csignal>
#include <new>

#include "console.hpp"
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
  try {
    if (const auto options = parse_arguments(argc, argv)) Job(*options, cancelled).execute();
    return kDone;
  } catch (const graft::Error& error) {
    return fail(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return fail(GRAFT_INTERNAL, "out of memory");
  } catch (const std::exception& error) {
    return fail(GRAFT_INTERNAL, error.what());
  }
}
