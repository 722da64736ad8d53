#include "support/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <random>

#include "graft/cxx/text.hpp"

namespace graft::host {
namespace {

Error read_failure(std::string_view what) { return Error::of_system(GRAFT_INVALID_INPUT, what); }

Constant read_to_end(const Descriptor& file) {
  std::string content;
  std::array<char, 1 << 16> block{};
  while (const ssize_t count = read(file.get(), block.data(), block.size())) {
    if (count > 0) {
      content.append(block.data(), count);
    } else if (errno != EINTR) {
      throw read_failure("cannot read it");
    }
  }
  return Constant::copy_of(bytes_of(content));
}

void check_write(bool has_succeeded) {
  if (!has_succeeded) throw Error::of_system(GRAFT_INTERNAL, "");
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

void replace_file(const fs::path& path, std::span<const Bytes> pieces, Purpose purpose,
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
    if (purpose == Purpose::output) check_write(fsync(file.get()) == 0);
    const auto name_it = [&](const fs::path& name) {
      return linkat(AT_FDCWD, concat("/proc/self/fd/", unnamed).c_str(), AT_FDCWD, name.c_str(),
                    AT_SYMLINK_FOLLOW) == 0;
    };
    // Only a file that replaces another needs a temporary name.
    if (unnamed >= 0 && name_it(path)) return;
    check_write(unnamed < 0 || name_it(temporary));
    check_write(rename(temporary.c_str(), path.c_str()) == 0);
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
}

}  // namespace

InputFile::InputFile(const fs::path& path, Kind kind)
    // Opening a pipe waits for its writer, so one that will be refused is opened without waiting.
    : file_(open(path.c_str(), O_RDONLY | O_CLOEXEC |
                                   (kind == Kind::regular_or_pipe ? 0 : O_NONBLOCK) |
                                   (kind == Kind::own ? O_NOFOLLOW : 0))) {
  if (!file_.is_open() || fstat(file_.get(), &status_) != 0) throw read_failure("cannot open it");
  if (S_ISDIR(status_.st_mode)) throw invalid_input("it is a folder, not a file");
  if (!S_ISREG(status_.st_mode) && (!S_ISFIFO(status_.st_mode) || kind != Kind::regular_or_pipe))
    throw invalid_input("it is not a regular file");
  if (kind == Kind::own && (status_.st_uid != geteuid() || (status_.st_mode & (S_IWGRP | S_IWOTH))))
    throw invalid_input("another user could have written it");
}

std::string InputFile::version() const {
  return concat(status_.st_ino, ' ', size(), ' ', status_.st_mtim.tv_sec, '.',
                status_.st_mtim.tv_nsec);
}

Constant InputFile::content(Access access) const {
  if (S_ISFIFO(status_.st_mode)) return read_to_end(file_);
  const size_t length = size();
  if (access == Access::read || length == 0) return read(0, length);
  void* start = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, file_.get(), 0);
  if (start == MAP_FAILED) throw read_failure("cannot map it");
  return {std::shared_ptr<void>(start, [length](void* mapped) { munmap(mapped, length); }),
          {static_cast<const std::byte*>(start), length}};
}

Constant InputFile::read(uint64_t offset, uint64_t length) const {
  std::byte* bytes = nullptr;
  Constant copy = Constant::allocate(length, &bytes);
  for (uint64_t done = 0; done < length;) {
    const ssize_t count = pread(file_.get(), bytes + done, length - done, offset + done);
    if (count == 0) throw invalid_input("it became shorter while it was read");
    if (count < 0 && errno != EINTR) throw read_failure("cannot read it");
    if (count > 0) done += count;
  }
  return copy;
}

void write_atomically(const fs::path& path, std::span<const Bytes> pieces, Purpose purpose) {
  concerning(concat("cannot write ", path.string()), [&] {
    if (purpose == Purpose::cache_entry)
      return replace_file(path, pieces, purpose, S_IRUSR | S_IWUSR);
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return replace_file(path, pieces, purpose, {});
    // A link stays a link, and the file keeps its mode.
    if (S_ISREG(status.st_mode))
      return replace_file(fs::canonical(path), pieces, purpose, status.st_mode & 0777);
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
