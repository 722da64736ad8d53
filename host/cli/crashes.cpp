#include "crashes.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <span>

#include "graft/cxx/error.hpp"
#include "graft/embed/crash.h"

namespace graft::cli {
namespace {

constexpr std::array kCrashSignals{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};

// Children of fork, such as the checker's, end as they please.
std::atomic<pid_t> watched_process;
std::atomic<bool> is_at_work;
std::array<struct sigaction, NSIG> inherited_actions;

// A handler needs a stack of its own once the thread's has overflowed.
class SpareStack {
 public:
  SpareStack() {
    const stack_t stack{.ss_sp = memory_.get(), .ss_size = kBytes};
    sigaltstack(memory_ ? &stack : nullptr, &previous_);
    // The system kills at once for a fault whose signal is blocked.
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : kCrashSignals) sigaddset(&signals, signal);
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  }
  SpareStack(const SpareStack&) = delete;
  SpareStack& operator=(const SpareStack&) = delete;
  ~SpareStack() { sigaltstack(&previous_, nullptr); }

 private:
  static constexpr size_t kBytes = 64 << 10;
  std::unique_ptr<char[]> memory_{new (std::nothrow) char[kBytes]};
  stack_t previous_{};
};

[[noreturn]] void end_process(int status) {
  while (true) syscall(SYS_exit_group, status);
}

// The heap and the locks of the log may be in any state.
void say(std::initializer_list<std::string_view> pieces) {
  for (const std::string_view piece : pieces) {
    if (write(STDERR_FILENO, piece.data(), piece.size()) < 0) return;
  }
}

// For where libgraft knows of no call: other threads, and functions that only destroy something.
const char* plugin_on_stack() {
  constexpr unsigned kSeconds = 5;
  alarm(kSeconds);  // The loader may wait for a lock that the crash has left taken.
  std::array<void*, 256> frames{};
  for (void* frame : std::span(frames).first(backtrace(frames.data(), frames.size()))) {
    Dl_info place{};
    if (dladdr(frame, &place) == 0 || *place.dli_fname == '\0') continue;
    void* library = dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (library && dlsym(library, GRAFT_PLUGIN_ENTRY_SYMBOL)) return place.dli_fname;
  }
  alarm(0);
  return nullptr;
}

// Returns only if no plugin is to blame.
void blame_plugin(std::string_view event, std::string_view detail) {
  graft_str name{};
  graft_str path{};
  const bool is_called = graft_running_plugin(&name, &path) != 0;
  const char* file = is_called ? nullptr : plugin_on_stack();
  if (!is_called && !file) return;

  // Several threads of a team are likely to crash alike.
  static std::atomic_flag is_reported;
  while (is_reported.test_and_set()) pause();
  say({isatty(STDERR_FILENO) ? "\r\x1b[K" : "", "graft: error: the plugin "});
  if (is_called) say({"'", view(name), "' "});
  say({"in ", is_called ? view(path) : file, " ", event, detail, "\n"});
  say({"graft: note: --isolate survives such faults in passes and codegens\n"});
  end_process(EXIT_FAILURE);
}

void on_crash(int signal, siginfo_t* cause, void* /*context*/) {
  const bool is_fault = cause->si_code > 0;
  if (getpid() == watched_process && (is_fault || cause->si_pid == getpid()))
    blame_plugin("crashed: ", sigdescr_np(signal));
  sigaction(signal, &inherited_actions[signal], nullptr);
  // A bad access happens again by itself, which keeps its address for a sanitizer or a core file.
  if (!is_fault || signal != SIGSEGV) raise(signal);
}

void on_early_exit() {
  if (!is_at_work || getpid() != watched_process) return;
  blame_plugin("ended the process", "");
  say({"graft: error: a library ended the process before the command was done\n"});
  end_process(EXIT_FAILURE);
}

}  // namespace

CrashWatch::CrashWatch() {
  [[maybe_unused]] static const auto* const kStack = new SpareStack;  // Needed to the very end.
  void* frame = nullptr;
  backtrace(&frame, 1);  // Its first call loads the unwinder, which a handler could not do.
  watched_process = getpid();
  is_at_work = true;
  std::atexit(on_early_exit);
  std::at_quick_exit(on_early_exit);
  struct sigaction report{};
  report.sa_flags = SA_SIGINFO | SA_ONSTACK;
  report.sa_sigaction = on_crash;
  for (const int signal : kCrashSignals) sigaction(signal, &report, &inherited_actions[signal]);
}

CrashWatch::~CrashWatch() { is_at_work = false; }

}  // namespace graft::cli

// The C library has no hooks for what follows, so the command's definitions take the place of its
// own for all plugins. A sanitizer needs those places for itself.
#ifndef GRAFT_SANITIZED

extern "C" GRAFT_VISIBLE void _exit(int status) {
  graft::cli::on_early_exit();
  graft::cli::end_process(status);
}

extern "C" GRAFT_VISIBLE void _Exit(int status) noexcept { _exit(status); }

extern "C" GRAFT_VISIBLE int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                            void* (*body)(void*), void* argument) noexcept {
  struct Start {
    void* (*body)(void*);
    void* argument;
  };
  const auto run = [](void* given) {
    const Start start = *std::unique_ptr<Start>(static_cast<Start*>(given));
    const graft::cli::SpareStack stack;
    return start.body(start.argument);
  };
  static const auto create =
      reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  auto* start = new (std::nothrow) Start{body, argument};
  const int error = start ? create(thread, attributes, run, start) : EAGAIN;
  if (error != 0) delete start;
  return error;
}

#endif
