#include "support/system.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>

namespace graft::test {
namespace {

[[noreturn]] void throw_system_error(int code, const std::string& action) {
  throw std::system_error(code, std::generic_category(), "cannot " + action);
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

void add_inherited(std::vector<std::string>& settings) {
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view inherited = *entry;
    const std::string_view name = inherited.substr(0, inherited.find('=') + 1);
    const auto overrides = [&](const std::string& setting) { return setting.starts_with(name); };
    if (std::ranges::none_of(settings, overrides)) settings.emplace_back(inherited);
  }
}

}  // namespace

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "graft-test-XXXXXX";
  if (!mkdtemp(name.data())) throw_system_error(errno, "make " + name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(std::string_view name,
                                             std::string_view content) const {
  std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream stream(file, std::ios::binary);
  if (!(stream << content).flush()) throw_system_error(errno, "write " + file.string());
  return file;
}

std::string read_file(const std::filesystem::path& path) {
  const std::ifstream stream(path, std::ios::binary);
  if (!stream) throw_system_error(errno, "read " + path.string());
  std::ostringstream content;
  content << stream.rdbuf();
  return content.str();
}

CommandResult run_command(std::vector<std::string> arguments, std::vector<std::string> settings) {
  add_inherited(settings);
  const TemporaryFolder folder;
  const std::filesystem::path out = folder.write("out", "");
  const std::filesystem::path err = folder.write("err", "");

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err.c_str(), O_WRONLY, 0);
  pid_t child = 0;
  const int code =
      posix_spawnp(&child, arguments.at(0).c_str(), &actions, nullptr,
                   null_terminated(arguments).data(), null_terminated(settings).data());
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) throw_system_error(code, "start " + arguments[0]);

  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) throw_system_error(errno, "wait for " + arguments[0]);
  }
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_file(out),
          read_file(err)};
}

}  // namespace graft::test
