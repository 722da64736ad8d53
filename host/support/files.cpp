#include "support/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <random>
#include <system_error>

#include "support/descriptor.hpp"
#include "support/text.hpp"

namespace graft::host {
namespace {

std::string last_system_error() { return std::generic_category().message(errno); }

Constant read_to_end(const Descriptor& file) {
  std::string content;
  std::array<char, 1 << 16> block{};
  while (const ssize_t count = read(file.get(), block.data(), block.size())) {
    if (count > 0) {
      content.append(block.data(), count);
    } else if (errno != EINTR) {
      throw invalid_input("cannot read it: ", last_system_error());
    }
  }
  return Constant::copy_of(bytes_of(content));
}

void check_write(bool has_succeeded) {
  if (!has_succeeded) throw internal_error(last_system_error());
}

void write_all(const Descriptor& file, std::span<const Bytes> pieces) {
  for (Bytes piece : pieces) {
    while (!piece.empty()) {
      const ssize_t count = write(file.get(), piece.data(), piece.size());
      check_write(count >= 0 || errno == EINTR);
      if (count > 0) piece = piece.subspan(count);
    }
  }
}

// A file that has no name while it is written, so that a kill leaves nothing behind.
int open_unnamed(const fs::path& folder) {
  if (access("/proc/self/fd", X_OK) != 0) return -1;
  return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
}

void replace_file(const fs::path& path, std::span<const Bytes> pieces, Durability durability,
                  std::optional<mode_t> mode) {
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  const fs::path temporary = folder / concat(".graft-", getpid(), '-', std::random_device()());
  const int unnamed = open_unnamed(folder);
  const Descriptor file(
      unnamed >= 0 ? unnamed
                   : open(temporary.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
  check_write(file.is_open());
  try {
    if (mode) fchmod(file.get(), *mode);  // Some file systems have no modes.
    write_all(file, pieces);
    if (durability == Durability::survives_power_loss) check_write(fsync(file.get()) == 0);
    if (unnamed >= 0) {
      check_write(linkat(AT_FDCWD, concat("/proc/self/fd/", unnamed).c_str(), AT_FDCWD,
                         temporary.c_str(), AT_SYMLINK_FOLLOW) == 0);
    }
    check_write(rename(temporary.c_str(), path.c_str()) == 0);
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
}

}  // namespace

FileContent::FileContent(const fs::path& path, Pipes pipes) {
  // Opening a pipe waits for its writer, so one that will be refused is opened without waiting.
  const Descriptor file(
      open(path.c_str(), O_RDONLY | O_CLOEXEC | (pipes == Pipes::refuse ? O_NONBLOCK : 0)));
  struct stat status{};
  if (!file.is_open() || fstat(file.get(), &status) != 0)
    throw invalid_input("cannot open it: ", last_system_error());
  if (S_ISDIR(status.st_mode)) throw invalid_input("it is a folder, not a file");
  if (S_ISFIFO(status.st_mode) && pipes == Pipes::read) {
    content_ = read_to_end(file);
    return;
  }
  if (!S_ISREG(status.st_mode)) throw invalid_input("it is not a regular file");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return;

  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) throw invalid_input("cannot map it: ", last_system_error());
  content_ = {std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); }),
              {static_cast<const std::byte*>(start), size}};
  is_mapped_ = true;
}

void FileContent::release_pages() const {
  if (is_mapped_) madvise(const_cast<std::byte*>(bytes().data()), bytes().size(), MADV_DONTNEED);
}

void write_atomically(const fs::path& path, std::span<const Bytes> pieces, Durability durability) {
  concerning(concat("cannot write ", path.string()), [&] {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return replace_file(path, pieces, durability, {});
    // A link stays a link, and the file keeps its mode.
    if (S_ISREG(status.st_mode))
      return replace_file(fs::canonical(path), pieces, durability, status.st_mode & 0777);
    const Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    check_write(file.is_open());
    write_all(file, pieces);
  });
}

std::optional<fs::path> xdg_folder(const char* variable, std::string_view fallback) {
  // The specification has relative paths ignored.
  if (const char* folder = std::getenv(variable); folder && folder[0] == '/') return folder;
  if (const char* home = std::getenv("HOME"); home && home[0] == '/')
    return fs::path(home) / fallback;
  return std::nullopt;
}

}  // namespace graft::host
