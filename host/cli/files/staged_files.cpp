#include "files/staged_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "files/disk.hpp"

namespace graft::cli {
namespace {

namespace fs = std::filesystem;

// A file without a name holds a descriptor, of which a process may have as few as 1,024.
constexpr size_t kMostUnnamed = 512;

std::system_error cannot_write(const fs::path& path, int error = errno) {
  return {error, std::generic_category(), "cannot write " + path.string()};
}

fs::path temporary_in(const fs::path& folder) {
  return folder / concat(".graft-", getpid(), '-', std::random_device{}());
}

// Leaves the cause of a failure in errno.
bool write_whole(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

void append_to_stream(const fs::path& path, std::string_view bytes) {
  const int stream = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (stream < 0) throw cannot_write(path);
  const int error = write_whole(stream, bytes) ? 0 : errno;
  if (close(stream) != 0 || error != 0) throw cannot_write(path, error != 0 ? error : errno);
}

// Throws if there is something that cannot be written.
bool is_stream(const fs::path& path) {
  std::error_code missing;
  const fs::file_status old = fs::status(path, missing);
  if (fs::is_directory(old)) throw cannot_write(path, EISDIR);
  if (fs::exists(old) && access(path.c_str(), W_OK) != 0) throw cannot_write(path);
  // /dev/stdout may lead to a regular file, which the shell has open and must not lose.
  return fs::is_other(old) || path == "/dev/stdout" || path == "/dev/stderr";
}

std::string bytes_saved_by(const StagedFiles::Save& save) {
  const fs::path path = temporary_in(fs::temp_directory_path());
  save(path);
  const Reader read = open_file(path);
  fs::remove(path);
  return std::string(read(kAllBytes));
}

}  // namespace

StagedFiles::File::File(const fs::path& path, bool may_stay_open) : name(path) {
  // A link stays, and the file that it names is replaced.
  std::error_code missing;
  destination = fs::exists(path, missing) ? fs::canonical(path) : fs::absolute(path);
  const fs::path folder = destination.parent_path();
  if (may_stay_open && access("/proc/self/fd", X_OK) == 0)
    descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor < 0) {  // Not every file system has files without a name.
    temporary = temporary_in(folder);
    descriptor = open(temporary.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
  }
  if (descriptor < 0) throw cannot_write(path);
  if (struct stat old{}; stat(path.c_str(), &old) == 0) fchmod(descriptor, old.st_mode & 07777);
}

StagedFiles::File::~File() {
  if (descriptor >= 0) close(descriptor);
  if (!temporary.empty()) unlink(temporary.c_str());
}

bool StagedFiles::File::link_as(const fs::path& path) const {
  return linkat(AT_FDCWD, concat("/proc/self/fd/", descriptor).c_str(), AT_FDCWD, path.c_str(),
                AT_SYMLINK_FOLLOW) == 0;
}

void StagedFiles::File::put_in_place() {
  if (temporary.empty()) {
    if (link_as(destination)) return;
    // Only a file that has a name can replace another.
    temporary = temporary_in(destination.parent_path());
    if (!link_as(temporary)) throw cannot_write(name);
  }
  if (std::rename(temporary.c_str(), destination.c_str()) != 0) throw cannot_write(name);
  temporary.clear();
}

StagedFiles::~StagedFiles() {
  files_.clear();
  std::error_code ignored;
  for (; !new_folders_.empty(); new_folders_.pop_back()) fs::remove(new_folders_.back(), ignored);
}

void StagedFiles::add_folder(const fs::path& path) {
  fs::path folder;
  for (const fs::path& name : path) {
    folder /= name;
    std::error_code error;
    if (fs::create_directory(folder, error)) new_folders_.push_back(folder);
    if (error) throw cannot_write(path, error == std::errc::file_exists ? ENOTDIR : error.value());
  }
}

void StagedFiles::add_file(const fs::path& path, std::initializer_list<std::string_view> pieces) {
  if (is_stream(path)) {
    streams_.push_back({path, ""});
    for (const std::string_view piece : pieces) streams_.back().bytes += piece;
    return;
  }
  File& file = files_.emplace_back(path, files_.size() < kMostUnnamed);
  for (const std::string_view piece : pieces) {
    if (!write_whole(file.descriptor, piece)) throw cannot_write(path);
  }
  if (!file.temporary.empty() && close(std::exchange(file.descriptor, -1)) != 0)
    throw cannot_write(path);
}

void StagedFiles::add_saved_file(const fs::path& path, Save save) {
  if (is_stream(path) && fs::is_regular_file(path)) {
    streams_.push_back({path, about(path.string(), [&] { return bytes_saved_by(save); })});
  } else {
    save_ = [path, save = std::move(save)] { save(path); };
  }
}

void StagedFiles::commit() {
  for (const auto& [path, bytes] : streams_) append_to_stream(path, bytes);
  if (save_) save_();
  for (File& file : files_) file.put_in_place();
  new_folders_.clear();
}

}  // namespace graft::cli
