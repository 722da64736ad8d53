// Reading whole files, and writing them so that a failure changes nothing.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "graft/cxx/error.hpp"

namespace graft::cli {

// Also reads pipes. Throws `invalid_input`, whose message leaves the path to `about`.
std::string read_file(const std::filesystem::path& path);

// Calls `action`, and puts `subject` before the message of any error.
template <class Action>
auto about(std::string_view subject, const Action& action) try {
  return action();
} catch (const Error& error) {
  throw Error(error.code(), concat(subject, ": ", error.what()));
}

// Files that appear together or not at all. Each is written under a temporary name beside its
// place, and whatever was not committed is removed again. Errors are `std::system_error`.
class StagedFiles {
 public:
  StagedFiles() = default;
  StagedFiles(const StagedFiles&) = delete;
  StagedFiles& operator=(const StagedFiles&) = delete;
  ~StagedFiles();

  // Makes the folder and its parents where they are missing.
  void add_folder(const std::filesystem::path& path);

  void add_file(const std::filesystem::path& path, std::initializer_list<std::string_view> pieces);

  // Returns the temporary name, for a file that other code writes.
  std::filesystem::path reserve_file(const std::filesystem::path& path);

  void commit();

 private:
  struct File {
    std::filesystem::path temporary;
    std::filesystem::path destination;
    bool is_stream = false;  // A pipe or a device, which is written to and not replaced.
  };

  std::vector<File> files_;
  std::vector<std::filesystem::path> new_folders_;
};

}  // namespace graft::cli
