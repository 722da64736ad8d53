#include "llvm/toolchain.hpp"

#include <dlfcn.h>
#include <llvm/Config/llvm-config.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "launch/memory_file.hpp"
#include "llvm/messages.hpp"

namespace graft::llvmgen {
namespace {

// In graft/ beside libgraft, as the host's own worker is, wherever this plugin has been put.
std::string locate_program(const Context& context) {
  Dl_info host{};
  // By a function, since the checker hands over a copy of the table.
  if (dladdr(reinterpret_cast<const void*>(context.call()->host->fail), &host) == 0)
    throw internal_error("the host's library cannot be found");
  std::error_code ignored;
  return std::filesystem::canonical(host.dli_fname, ignored).parent_path() / "graft/graft-llvm";
}

}  // namespace

class Toolchain::Process {
 public:
  explicit Process(std::string program) : Process(std::move(program), socket_pair()) {}
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // Closing would not do while a fork of this process holds the socket too.
  ~Process() {
    shutdown(socket_.descriptor(), SHUT_RDWR);
    while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) continue;
  }

  std::string ask(const std::vector<std::string_view>& request) const {
    auto reply = send_message(socket_.descriptor(), request) ? receive_message(socket_.descriptor())
                                                             : std::nullopt;
    if (!reply)
      throw Error(GRAFT_BUILD_ERROR, "graft-llvm ended early, perhaps for lack of memory");
    if (reply->at(0) != "done") throw Error(GRAFT_BUILD_ERROR, reply->at(1));
    return std::move(reply->at(1));
  }

 private:
  static std::array<int, 2> socket_pair() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      throw Error::of_system(GRAFT_BUILD_ERROR, "cannot make a socket for graft-llvm");
    return ends;
  }

  Process(std::string program, std::array<int, 2> ends) : socket_(ends[0]) {
    const launch::OwnedDescriptor theirs(ends[1]);
    posix_spawn_file_actions_t actions{};
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs.descriptor(), STDIN_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    // In a group of its own, so that Ctrl-C reaches only the program, which then cancels in order.
    posix_spawnattr_t attributes{};
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const std::array<char*, 2> arguments{program.data(), nullptr};
    const int failure =
        posix_spawn(&id_, program.c_str(), &actions, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (failure != 0)
      throw Error::of_system(GRAFT_BUILD_ERROR, concat("cannot start ", program), failure);
  }

  launch::OwnedDescriptor socket_;
  pid_t id_ = 0;
};

Toolchain::Toolchain(std::string triple, const Context& context)
    : triple_(std::move(triple)), program_(locate_program(context)) {}
Toolchain::~Toolchain() = default;

std::string Toolchain::ask(std::vector<std::string_view> request,
                           const std::vector<std::string>& more) {
  request.insert(request.end(), more.begin(), more.end());
  std::unique_ptr<Process> process;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    process = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!process) process = std::make_unique<Process>(program_);
  std::string result = process->ask(request);
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(process));
  return result;
}

std::string Toolchain::compile_module(std::string_view module, Output output) {
  return ask({output == Output::object ? "object" : "assembly", module, triple_});
}

std::string Toolchain::compile_data(std::string_view symbol, std::span<const std::byte> bytes) {
  return ask(
      {"data", symbol, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}, triple_});
}

std::string Toolchain::link_shared_object(const std::vector<std::string>& objects,
                                          std::string_view soname) {
  return ask({"link", triple_, soname}, objects);
}

std::string Toolchain::make_archive(const std::vector<std::string>& objects,
                                    std::string_view name) {
  return ask({"archive", name}, objects);
}

std::string llvm_version() { return LLVM_VERSION_STRING; }

}  // namespace graft::llvmgen
