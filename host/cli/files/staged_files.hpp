// Writing files so that a failure changes nothing.
#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <list>
#include <string_view>
#include <vector>

namespace graft::cli {

// Files that appear together or not at all. Until then they have no name, so that not even a kill
// leaves any behind. Errors are `std::system_error`, and name the file that was asked for.
class StagedFiles {
 public:
  // Writes a whole file at the path or none.
  using Save = std::function<void(const std::filesystem::path&)>;

  StagedFiles() = default;
  StagedFiles(const StagedFiles&) = delete;
  StagedFiles& operator=(const StagedFiles&) = delete;
  ~StagedFiles();

  // Makes the folder and its parents where they are missing.
  void add_folder(const std::filesystem::path& path);

  void add_file(const std::filesystem::path& path, std::initializer_list<std::string_view> pieces);

  // For one file that other code writes. That is the last step of `commit` that is likely to fail.
  void add_saved_file(const std::filesystem::path& path, Save save);

  void commit();

 private:
  struct File {
    File(const std::filesystem::path& path, bool may_stay_open);
    File(const File&) = delete;
    File& operator=(const File&) = delete;
    ~File();

    bool link_as(const std::filesystem::path& path) const;
    void put_in_place();

    std::filesystem::path name;
    std::filesystem::path destination;  // Where its links lead.
    std::filesystem::path temporary;    // Empty while it has no name.
    int descriptor = -1;
  };
  // A pipe or a device, which is written to and not replaced.
  struct Stream {
    std::filesystem::path path;
    std::string bytes;
  };

  std::list<File> files_;
  std::vector<Stream> streams_;
  std::function<void()> save_;
  std::vector<std::filesystem::path> new_folders_;
};

}  // namespace graft::cli
