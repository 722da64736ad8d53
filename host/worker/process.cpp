#include "worker/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <thread>
#include <utility>

#include "context/call.hpp"
#include "loader/library.hpp"

namespace graft::host {
namespace {

using Clock = std::chrono::steady_clock;

// Of a crashed process's output, the message shows this many of the last bytes.
constexpr off_t kShownOutput = 2000;

Error system_failure(std::string_view attempt, int number) {
  return Error::of_system(GRAFT_INTERNAL, concat("cannot ", attempt), number);
}

// Out of the way of the numbers that the worker's descriptors get.
Descriptor moved_up(int number) {
  const Descriptor low(number);
  const int high = number < 0 ? number : fcntl(number, F_DUPFD_CLOEXEC, kWorkerSocket + 1);
  if (high < 0) throw system_failure("make a worker's files", errno);
  return Descriptor(high);
}

// In a group of its own, it is spared the terminal's signals, and is killed with its children.
pid_t spawn(std::string program, int socket, int output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&files, socket, kWorkerSocket);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

  pid_t process = 0;
  const std::array<char*, 2> arguments{program.data(), nullptr};
  const int error =
      posix_spawn(&process, program.c_str(), &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw system_failure(concat("start ", program), error);
  return process;
}

Constant snapshot_of(const PassContext& context) {
  Names paths;
  for (const Registry::Finding& finding : context.registry->findings()) {
    if (finding.status == "ok" && !finding.plugin->path().empty())
      paths.push_back(finding.plugin->path());
  }
  return RecordWriter().add(paths, context.settings, context.is_default).part();
}

PassContext context_from(const Constant& snapshot, const Log& log) {
  RecordReader record(snapshot.bytes());
  std::vector<std::shared_ptr<const Plugin>> plugins;
  for (const std::string& path : record.next<Names>())
    concerning(path, [&] { plugins.push_back(std::make_shared<const Plugin>(fs::path(path))); });
  return {std::make_shared<const Registry>(plugins, std::vector<fs::path>()), log,
          record.next<Settings>(), record.next<bool>()};
}

void reply(Reply kind, int32_t number, std::string_view text, Parts parts = {}) {
  static std::mutex mutex;
  parts.insert(parts.begin(), RecordWriter().add(kind, number, text).part());
  const std::lock_guard lock(mutex);
  send_parts(kWorkerSocket, parts, {});
}

[[noreturn]] void end_with_children() {
  if (getpgrp() == getpid()) kill(0, SIGKILL);
  _exit(EXIT_FAILURE);
}

// A thread of its own notices even while a service hangs. The socket alone would not tell if the
// parent has forked.
[[noreturn]] void end_with_parent(pid_t parent) {
  constexpr int kMilliseconds = 500;
  pollfd socket{kWorkerSocket, POLLRDHUP, 0};
  while (poll(&socket, 1, kMilliseconds) <= 0 && getppid() == parent) continue;
  end_with_children();
}

}  // namespace

Parts WorkerProcess::call(std::string_view service, Parts request, TimeLimit limit,
                          graft_cancellation cancellation) {
  const auto deadline = Clock::now() + std::chrono::duration<double>(limit.seconds);
  const Patrol patrol = [&] {
    throw_if_requested(cancellation);
    if (Clock::now() > deadline)
      throw Error(limit.code, concat("it took more than ", limit.seconds, " s"));
  };
  request.insert(request.begin(), part_of(std::string(service)));
  try {
    if (!is_running()) {
      start();
      exchange({snapshot_of(context_)}, patrol);
    }
    return exchange(request, patrol);
  } catch (...) {
    stop();  // Whatever failed may have left its mark on the process.
    throw;
  }
}

void WorkerProcess::start() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw system_failure("make a worker's socket", errno);
  socket_ = Descriptor(ends[0]);
  const Descriptor theirs = moved_up(ends[1]);
  output_ = moved_up(memfd_create("graft-worker-output", MFD_CLOEXEC));
  process_ = spawn(host_library_path().parent_path() / "graft/graft-worker-process", theirs.get(),
                   output_.get());
}

Parts WorkerProcess::exchange(const Parts& request, const Patrol& patrol) {
  if (!send_parts(socket_.get(), request, patrol)) throw crash();
  while (std::optional<Parts> parts = receive_parts(socket_.get(), patrol)) {
    const auto [kind, number, text] =
        RecordReader(parts->front().bytes()).next<std::tuple<Reply, int32_t, std::string>>();
    if (kind == Reply::log) {
      context_.log.write(number, text);
      continue;
    }
    if (number != GRAFT_OK) throw Error(number, text);
    return {parts->begin() + 1, parts->end()};
  }
  throw crash();
}

Error WorkerProcess::crash() {
  const int status = stop();
  const off_t end = lseek(output_.get(), 0, SEEK_END);
  std::string output(std::clamp<off_t>(end, 0, kShownOutput), ' ');
  output.resize(std::max<ssize_t>(
      0, pread(output_.get(), output.data(), output.size(), end - std::ssize(output))));
  while (output.ends_with('\n')) output.pop_back();
  return {GRAFT_CRASH,
          concat("its process ",
                 WIFSIGNALED(status) ? concat("was killed by signal ", WTERMSIG(status), " (",
                                              strsignal(WTERMSIG(status)), ")")
                                     : concat("exited with status ", WEXITSTATUS(status)),
                 output.empty() ? "" : ", after printing: ", output)};
}

int WorkerProcess::stop() {
  int status = 0;
  if (const pid_t process = std::exchange(process_, 0)) {
    kill(-process, SIGKILL);
    while (waitpid(process, &status, 0) < 0 && errno == EINTR) continue;
  }
  socket_ = Descriptor();
  return status;
}

void serve_parent(const Services& services) {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  fcntl(kWorkerSocket, F_SETFD, FD_CLOEXEC);
  std::thread(end_with_parent, getppid()).detach();

  const Log log;
  log.redirect(GRAFT_LOG_DEBUG, {[](void*, graft_log_level level, graft_str message) {
                                   reply(Reply::log, level, view(message));
                                 },
                                 nullptr});
  std::optional<PassContext> context;
  while (const std::optional<Parts> request = receive_parts(kWorkerSocket, {})) {
    try {
      Parts result;
      if (context) {
        const Service& service = services.at(as_text(request->front().bytes()));
        result = service(*context, {request->begin() + 1, request->end()});
      } else {
        context = context_from(request->front(), log);
      }
      reply(Reply::result, GRAFT_OK, "", std::move(result));
    } catch (...) {
      const Error error = current_error();
      reply(Reply::result, error.code(), error.what());
    }
  }
  end_with_children();
}

}  // namespace graft::host
