// Files and child processes.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace graft::test {

// A new folder, which is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

  // Makes the file and the folders above it, and returns its path.
  std::filesystem::path write(std::string_view name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);

struct CommandResult {
  int status = 0;  // The exit code, or 128 plus the signal that ended the process.
  std::string out;
  std::string err;
};

// Runs a program without a shell and waits for it. `settings` are NAME=VALUE, and are added to this
// process's environment.
CommandResult run_command(std::vector<std::string> arguments,
                          std::vector<std::string> settings = {});

}  // namespace graft::test
